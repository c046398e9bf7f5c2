"""Helps the search with ordinary questions. Sphinx finds the pages, and scorer.js ranks them by these weights."""

import json
import math
from collections import Counter

from docutils import nodes  # type: ignore[import-untyped]
from sphinx.application import Sphinx
from sphinx.search.en import SearchEnglish

# The search shows only pages that have every word of a query, so it must pass over the words that make it a question.
QUESTION_WORDS = "can do does from how i me mean my should what when where which why"
TITLE_COUNT, HEADING_COUNT = 12, 4  # how many mentions a word in a page's title or in a heading is worth
SATURATION = 3  # BM25's k1: the number of mentions that gives a word half of its greatest weight


def count_words(document: nodes.document, language: SearchEnglish) -> Counter[str]:
    titles = [title.astext() for title in document.findall(nodes.title)]
    text = " ".join([document.astext(), *titles[:1] * TITLE_COUNT, *titles[1:] * HEADING_COUNT])
    counts: Counter[str] = Counter()
    for word, count in Counter(language.split(text.lower())).items():
        for part in {word, *word.split("_")}:  # so "weight decay" counts `weight_decay`
            counts[language.stem(part)] += count
    return counts


def write_weights(app: Sphinx, error: Exception | None) -> None:
    """Writes the BM25 weight of each word in each page."""
    if error or app.builder.format != "html":
        return
    language = SearchEnglish({})
    pages = {page: count_words(app.env.get_doctree(page), language) for page in sorted(app.env.found_docs)}
    pages_with = Counter(word for counts in pages.values() for word in counts)
    mean_length = sum(counts.total() for counts in pages.values()) / len(pages)
    weights = {}
    for page, counts in pages.items():
        half = SATURATION * (0.5 + 0.5 * counts.total() / mean_length)
        weights[page] = {
            word: round(100 * math.log(1 + len(pages) / pages_with[word]) * count / (count + half))
            for word, count in counts.items()
        }
    (app.outdir / "_static" / "weights.js").write_text(f"const WORD_WEIGHTS = {json.dumps(weights)};\n")


def load_weights(app: Sphinx, page: str, *_: object) -> None:
    if page == "search":
        app.add_js_file("weights.js")


def setup(app: Sphinx) -> None:
    SearchEnglish.stopwords = SearchEnglish.stopwords | set(QUESTION_WORDS.split())
    app.connect("html-page-context", load_weights)
    app.connect("build-finished", write_weights)
