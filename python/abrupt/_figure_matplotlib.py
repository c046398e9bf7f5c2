"""Draws panels with matplotlib, which needs no display or browser."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from abrupt._figure_panel import DROP_COLOR, GREY, Axis, ColorScale, Panel, grid, printable

LINE_STYLES = {"solid": "-", "dash": "--", "dot": ":", "dashdot": "-."}
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.usetex": False,
    "svg.fonttype": "none",  # text stays text, which an editor can change
    "pdf.fonttype": 42,  # TrueType, as publishers refuse Type 3
}


def _text(text: str) -> str:
    return printable(text).replace("$", r"\$")


def _colors(scale: ColorScale) -> dict[str, Any]:
    return {"cmap": "RdBu_r" if scale.diverging else "Blues", "norm": Normalize(scale.low, scale.high)}


def _draw_series(axes: Axes, panel: Panel) -> list[Any]:
    """Returns each series' handle for the legend."""
    handles: list[Any] = []
    for index, one in enumerate(panel.series):
        if panel.kind == "bars":
            thickness = 0.8 / len(panel.series)
            places = [y - 0.4 + thickness * (index + 0.5) for y in one.y]
            handles.append(axes.barh(places, one.x, thickness, xerr=one.x_errors, color=one.color, ecolor=GREY))
            continue
        if one.x_errors or one.y_errors:
            axes.errorbar(one.x, one.y, one.y_errors, one.x_errors, fmt="none", ecolor=one.color, elinewidth=0.8)
        if panel.kind == "lines":
            marker = "o" if one.markers else ""
            handles += axes.plot(one.x, one.y, color=one.color, ls=LINE_STYLES[one.dash], marker=marker, ms=3)
        elif one.shades and panel.color_scale:
            colors = _colors(panel.color_scale)
            handles.append(axes.scatter(one.x, one.y, 22, one.shades, edgecolors=GREY, linewidths=0.4, **colors))
        else:
            handles.append(axes.scatter(one.x, one.y, 22, color=one.color))
    return handles


def _set_axis(axes: Axes, side: str, axis: Axis) -> None:
    settings: dict[str, Any] = {"label": _text(axis.title)}
    if axis.log:
        axes.set(**{f"{side}scale": "log"})
    if axis.limits:
        settings["lim"] = axis.limits
    axes.set(**{side + key: value for key, value in settings.items()})
    if axis.ticks:
        getattr(axes, f"set_{side}ticks")(list(axis.ticks), [_text(label) for label in axis.ticks.values()])


def _draw_panel(figure: Figure, axes: Axes, panel: Panel) -> None:
    entries = [(handle, one.name) for handle, one in zip(_draw_series(axes, panel), panel.series, strict=True)]
    for index, (start, end) in enumerate(panel.drops):
        entries.append((axes.axvspan(start, end, color=DROP_COLOR, lw=0, zorder=0), "" if index else "drop"))
    if panel.color_scale:
        colors = _colors(panel.color_scale)
        if panel.kind == "heat_map":
            axes.imshow(panel.cells, aspect="auto", interpolation="none", **colors)
        beside = axes.inset_axes((1.03, 0, 0.04, 1))
        figure.colorbar(ScalarMappable(**colors), cax=beside, label=_text(panel.color_scale.title))

    _set_axis(axes, "x", panel.x)
    _set_axis(axes, "y", panel.y)
    if panel.kind == "bars":
        axes.invert_yaxis()
    if panel.slants_labels:
        axes.tick_params("x", labelrotation=90)
    axes.set_title("\n".join(map(_text, textwrap.wrap(printable(panel.heading), int(14 * panel.inches[0])))))
    if named := [(handle, name) for handle, name in entries if name]:
        anchor = (1.25 if panel.color_scale else 1, 1)
        handles = [handle for handle, _ in named]
        legend = axes.legend(handles, ["-"] * len(named), loc="upper left", bbox_to_anchor=anchor, frameon=False)
        for text, (_, name) in zip(legend.get_texts(), named, strict=True):
            text.set_text(_text(name))  # afterwards, as a legend would leave out a name that starts with "_"


def _outer_inches(panel: Panel) -> tuple[float, float]:
    """The panel's size with its labels, and its legend or colour bar."""
    width, height = panel.inches
    legend = 0.6 + 0.07 * max(map(len, panel.legend)) if panel.legend else 0
    beside = 0.07 * max(panel.y.longest_label, 4) + legend + (0.8 if panel.color_scale else 0)
    return width + 0.5 + beside, height + 0.9 + (0.07 * panel.x.longest_label if panel.slants_labels else 0)


def draw(panels: Sequence[Panel]) -> Figure:
    rows = grid(panels)
    width = max(_outer_inches(panel)[0] for panel in panels) * len(rows[0])
    height = sum(max(_outer_inches(panel)[1] for panel in row) for row in rows)
    with matplotlib.rc_context(STYLE):
        figure = Figure((width, height), layout="constrained")
        ratios = [max(panel.inches[1] for panel in row) for row in rows]
        places = figure.add_gridspec(len(rows), len(rows[0]), height_ratios=ratios)
        for index, panel in enumerate(panels):
            _draw_panel(figure, figure.add_subplot(places[index]), panel)
    return figure


def save(figure: Figure, file: Path) -> None:
    with matplotlib.rc_context(STYLE):
        figure.savefig(file, dpi=150)
