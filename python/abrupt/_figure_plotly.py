"""Draws panels with plotly."""

import html
import math
import textwrap
from collections.abc import Sequence
from typing import Any

from plotly.graph_objects import Figure

from abrupt._figure_panel import DROP_COLOR, GREY, Axis, Panel, Series, grid, printable

PIXELS_PER_INCH = 96
LETTER_PIXELS = 7
TITLE_PIXELS = 48
COLOR_BAR_PIXELS = 85

Settings = dict[str, Any]


def _text(text: str) -> str:
    return html.escape(printable(text), quote=False).replace("$", "&#36;")  # a notebook's MathJax reads $…$


def _axis(axis: Axis, **more: Any) -> Settings:
    settings = {"title": {"text": _text(axis.title), "standoff": 8}, "type": "log" if axis.log else "linear"}
    labels = [_text(label) for label in axis.ticks.values()]
    ticks = {"tickvals": list(axis.ticks), "ticktext": labels} if labels else {}
    limits = {"range": [math.log10(end) if axis.log else end for end in axis.limits]} if axis.limits else {}
    return settings | ticks | limits | more


def _trace(panel: Panel, series: Series, color_axis: str) -> Settings:
    trace: Settings = {"name": _text(series.name), "showlegend": bool(series.name), "x": series.x, "y": series.y}
    for key, errors in (("error_x", series.x_errors), ("error_y", series.y_errors)):
        if errors:
            color = GREY if panel.kind == "bars" else series.color
            trace[key] = {"array": errors, "color": color, "thickness": 1, "width": 0}
    if panel.kind == "bars":
        return trace | {"type": "bar", "orientation": "h", "marker": {"color": series.color}}
    if panel.kind == "lines":
        line = {"color": series.color, "dash": series.dash}
        mode = "lines+markers" if series.markers else "lines"
        return trace | {"type": "scatter", "mode": mode, "line": line, "marker": {"size": 4}}
    shaded = {"color": series.shades, "coloraxis": color_axis, "line": {"color": GREY, "width": 0.5}}
    return trace | {
        "type": "scatter",
        "mode": "markers",
        "marker": shaded if series.shades else {"color": series.color},
    }


def _margins(panel: Panel) -> tuple[float, float, float]:
    """The pixels to the left of the axes, to their right, and below them."""
    legend = 70 + LETTER_PIXELS * max(map(len, panel.legend)) if panel.legend else 10
    below = LETTER_PIXELS * panel.x.longest_label if panel.slants_labels else 14
    left = 45 + LETTER_PIXELS * (panel.y.longest_label or 5)
    return left, legend + (COLOR_BAR_PIXELS if panel.color_scale else 0), 45 + below


def _add_panel(figure: Settings, number: int, panel: Panel, across: list[float], up: list[float]) -> None:
    """Adds the panel's traces and axes. `across` and `up` are the axes' ends, as shares of the figure's size."""
    layout, suffix = figure["layout"], str(number) if number > 1 else ""
    x, y, color_axis, legend = (name + suffix for name in ("x", "y", "coloraxis", "legend"))
    traces = [_trace(panel, series, color_axis) for series in panel.series]
    if panel.kind == "heat_map":
        hover = "%{x}, %{y}: %{z:.3~g}<extra></extra>"
        traces.append({"type": "heatmap", "z": panel.cells, "coloraxis": color_axis, "hovertemplate": hover})
    figure["data"] += [trace | {"xaxis": x, "yaxis": y, "legend": legend} for trace in traces]

    downwards = {"autorange": "reversed"} if panel.kind in ("bars", "heat_map") else {}
    layout["xaxis" + suffix] = _axis(panel.x, domain=across, anchor=y, tickangle=-90 if panel.slants_labels else 0)
    layout["yaxis" + suffix] = _axis(panel.y, domain=up, anchor=x, **downwards)
    beside = {"x": across[1], "xanchor": "left", "y": up[1], "yanchor": "top"}
    layout[legend] = beside | {"x": across[1] + (COLOR_BAR_PIXELS if panel.color_scale else 4) / layout["width"]}
    if scale := panel.color_scale:
        title = {"text": _text(scale.title), "side": "right"}
        bar = beside | {"len": up[1] - up[0], "thickness": 10, "ypad": 0, "title": title}
        colors = "RdBu_r" if scale.diverging else "Blues"
        layout[color_axis] = {"colorscale": colors, "cmin": scale.low, "cmax": scale.high, "colorbar": bar}

    heading = "<br>".join(map(_text, textwrap.wrap(printable(panel.heading), int(15 * panel.inches[0]))))
    above = {"xref": f"{x} domain", "yref": f"{y} domain", "x": 0.5, "y": 1, "yanchor": "bottom"}
    layout["annotations"].append(above | {"text": heading, "showarrow": False, "font": {"size": 13}})
    for index, (start, end) in enumerate(panel.drops):
        band = {"type": "rect", "xref": x, "yref": f"{y} domain", "x0": start, "x1": end, "y0": 0, "y1": 1}
        look = {"fillcolor": DROP_COLOR, "opacity": 1, "line": {"width": 0}, "layer": "below"}
        layout["shapes"].append(band | look | {"name": "drop", "legend": legend, "showlegend": index == 0})


def draw(panels: Sequence[Panel]) -> Figure:
    rows = grid(panels)
    left, right, below = map(max, zip(*map(_margins, panels), strict=True))
    inner_width = PIXELS_PER_INCH * max(panel.inches[0] for panel in panels)
    inner_heights = [PIXELS_PER_INCH * max(panel.inches[1] for panel in row) for row in rows]
    column_width = left + inner_width + right
    width, height = column_width * len(rows[0]), sum(TITLE_PIXELS + inner + below for inner in inner_heights)
    layout = {"width": width, "height": height, "margin": dict.fromkeys("lrtb", 0) | {"autoexpand": False}}
    look = {"template": "simple_white", "font": {"size": 11}, "showlegend": True}
    figure = {"data": [], "layout": layout | look | {"annotations": [], "shapes": []}}
    top = height - TITLE_PIXELS
    for row_index, (row, inner_height) in enumerate(zip(rows, inner_heights, strict=True)):
        for column, panel in enumerate(row):
            start = column * column_width + left
            across, up = [start / width, (start + inner_width) / width], [(top - inner_height) / height, top / height]
            _add_panel(figure, row_index * len(rows[0]) + column + 1, panel, across, up)
        top -= inner_height + below + TITLE_PIXELS
    return Figure(figure)
