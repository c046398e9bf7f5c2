"""Reports in a notebook."""

import html
from dataclasses import dataclass
from pathlib import Path

# A figure's frame is as tall as the figure. A whole report scrolls inside its own.
FIT_FRAME = """
<style>main { padding: 8px; } section:first-child h2 { margin-top: 8px; }</style>
<script>
new ResizeObserver(() => { frameElement.style.height = `${document.body.offsetHeight + 4}px`; }).observe(document.body);
</script>
"""


def frame(page: str, title: str, pixels_high: int) -> str:
    """An iframe that holds a whole HTML page, so that its scripts and styles stay apart from the notebook's."""
    source = page.replace("&", "&amp;").replace('"', "&quot;")
    return (
        f'<iframe title="{title}" style="width: 100%; height: {pixels_high}px; border: 0" srcdoc="{source}"></iframe>'
    )


@dataclass(frozen=True)
class Page:
    """A report on the disk, or one `part` of it. It shows itself in a notebook, offline and interactive."""

    path: Path
    part: str | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        page = self.path.read_text(encoding="utf-8")
        if self.part:
            page = page.replace("<html ", f'<html data-only="{html.escape(self.part)}" ', 1) + FIT_FRAME
        return frame(page, "abrupt report", 720)
