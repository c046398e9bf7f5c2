"""Sphinx's settings for `make docs`.

The source folder is the repository's root, so that a relative link means the same on the site as on GitHub.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "site"))

project = "abrupt"
copyright = "The abrupt authors, under the MIT licence"
extensions = ["myst_parser", "markdown_pages", "ranking", "references"]

root_doc = "docs/index"
include_patterns = ["*.md", "docs/*.md", "models/*/README.md"]
exclude_patterns = [".*", "build", "runs"]

myst_heading_anchors = 6
myst_ref_domains = ["std"]  # or else a broken link to #train could resolve to a function
smartquotes = False  # as on GitHub, and -- stays two hyphens
highlight_language = "text"
suppress_warnings = ["misc.highlighting_failure"]  # the pages show fragments of JSON
maximum_signature_line_length = 88
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "abrupt"
html_theme_options: dict[str, list[str]] = {"top_of_page_buttons": []}
html_copy_source = False
html_use_index = False
html_domain_indices = False
html_static_path = ["site/static"]
html_css_files = ["manual.css"]
html_extra_path = ["site/index.html"]
html_search_scorer = str(Path(__file__).parent / "site" / "scorer.js")
