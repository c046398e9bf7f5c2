"""Figures to save, to change, and to show in a notebook. matplotlib and plotly are imported only when they draw."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from abrupt._errors import InputError
from abrupt._figure_panel import Panel
from abrupt._page import Page, frame
from abrupt._values import PathLike

if TYPE_CHECKING:
    import matplotlib.figure
    import plotly.graph_objects


class Figure:
    """One or more panels. `figure[0]` is the first, and `figure[title]` those with that title."""

    def __init__(self, make_panels: Callable[[], Sequence[Panel]]) -> None:
        self._make_panels = make_panels

    @functools.cached_property
    def _panels(self) -> Sequence[Panel]:
        return self._make_panels()

    @property
    def titles(self) -> list[str]:
        """The title of each panel."""
        return [panel.heading for panel in self._panels]

    def __getitem__(self, which: int | slice | str) -> "Figure":
        if isinstance(which, str):
            chosen: Sequence[Panel] = [panel for panel in self._panels if which in (panel.title, panel.heading)]
        elif isinstance(which, slice):
            chosen = self._panels[which]
        elif -len(self._panels) <= which < len(self._panels):
            chosen = [self._panels[which]]
        else:
            raise IndexError(f"the figure has no panel {which}; it has {len(self._panels)}")
        if not chosen:
            raise InputError(f"the figure has no panel {which!r}; its titles are {self.titles}")
        return Figure(lambda: chosen)

    @functools.cached_property
    def plotly(self) -> "plotly.graph_objects.Figure":
        """The interactive figure. An .html file shows the changes that you make to it."""
        from abrupt import _figure_plotly

        return _figure_plotly.draw(self._panels)

    @functools.cached_property
    def matplotlib(self) -> "matplotlib.figure.Figure":
        """The static figure. An .svg, .png or .pdf file shows the changes that you make to it."""
        from abrupt import _figure_matplotlib

        return _figure_matplotlib.draw(self._panels)

    def save(self, file: PathLike) -> Path:
        """Writes an .svg, .png, .pdf or .html file, and returns its path. The HTML is interactive and opens offline."""
        path = Path(file).absolute()
        suffix = path.suffix.lower()
        if suffix not in (".svg", ".png", ".pdf", ".html"):
            raise InputError(f"a figure's file must end in .svg, .png, .pdf or .html, but its name is {path.name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if suffix == ".html":
            path.write_text(self._html(), encoding="utf-8")
        else:
            from abrupt import _figure_matplotlib

            _figure_matplotlib.save(self.matplotlib, path)
        return path

    def _html(self) -> str:
        return str(self.plotly.to_html(include_plotlyjs=True, config={"displaylogo": False}))

    def _repr_html_(self) -> str:
        return frame(self._html(), "abrupt figure", round((self.plotly.layout.height or 450) + 40))


class RunFigure(Figure):
    """A run's figure, which is also a `part` of the report at `path`.

    With `shows_report`, a notebook shows that part, which has sliders and menus, in place of the panels.
    """

    def __init__(
        self, make_panels: Callable[[], Sequence[Panel]], report: Callable[[], Page], part: str, shows_report: bool
    ) -> None:
        super().__init__(make_panels)
        self._report, self._shows_report = report, shows_report
        self.part = part

    @functools.cached_property
    def path(self) -> Path:
        """The run's report.html, which is written anew when this is first read."""
        return self._report().path

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        return Page(self.path, self.part)._repr_html_() if self._shows_report else super()._repr_html_()
