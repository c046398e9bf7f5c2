"""Makes a site of pages that are written for GitHub, with no markup of Sphinx's in them."""

import re

from docutils import nodes  # type: ignore[import-untyped]
from sphinx.application import Sphinx


def navigation(index: str) -> str:
    """A hidden table of contents for each section of the index, from the links that begin its list items."""
    trees = []
    for section in index.split("\n## ")[1:]:
        links = re.findall(r"^- \[([^]]+)\]\(([^)#]+)\.md\)", section, re.MULTILINE)
        entries = "\n".join(f"{title} <{page}>" for title, page in links)
        trees.append(f"```{{toctree}}\n:hidden:\n:caption: {section.splitlines()[0]}\n\n{entries}\n```\n")
    return "\n".join(trees)


def adapt_source(app: Sphinx, page: str, source: list[str]) -> None:
    # A site cannot show a folder, so a link to one leads to the page that lists its files.
    source[0] = re.sub(r"\]\(\.\./(examples|models)/?\)", r"](examples.md#\1)", source[0])
    if page == app.config.root_doc:
        source[0] += "\n" + navigation(source[0])


def adapt_page(app: Sphinx, document: nodes.document) -> None:
    page = app.env.docname
    metadata = app.env.metadata[page]
    if not page.startswith("docs/"):
        metadata["orphan"] = True  # only the manual's own pages must be in the index
    if page == "README":
        metadata["no-search"] = True  # it is built only to check its links
    # A heading also answers to GitHub's anchor, where Sphinx would spell it otherwise.
    for section in document.findall(nodes.section):
        if (slug := section.get("slug")) and slug not in document.ids:
            section["ids"].append(slug)


def setup(app: Sphinx) -> None:
    app.connect("source-read", adapt_source)
    app.connect("doctree-read", adapt_page)
