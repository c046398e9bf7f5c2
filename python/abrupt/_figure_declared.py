"""Turns a declared figure and the rows of a table into panels. The members are those of `abrupt::Figure`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from abrupt._errors import InputError
from abrupt._figure_panel import (
    BLACK,
    COLORS,
    DASHES,
    FAINT,
    Axis,
    Kind,
    Panel,
    Series,
    color_scale,
    labelled_axis,
    nth_look,
)
from abrupt._values import Row

MOST_NAMED_LINES = 24
MOST_MARKERS = 40
REFERENCES = ("none", "intact", "no patch", "chance")  # the series that are drawn in black


@dataclass(frozen=True)
class Declared:
    title: str
    y: Sequence[str]
    kind: Kind = "lines"
    x: str = "step"
    series: str = ""
    style: str = ""
    color: str = ""
    menu: str = ""
    where: Mapping[str, Any] = field(default_factory=dict)
    log_x: bool = False
    log_y: bool = False

    @property
    def measures(self) -> list[str]:
        """The columns whose numbers are drawn."""
        return [self.color] if self.kind == "heat_map" else [key for key in (*self.y, self.color) if key]

    @property
    def shows_one_step(self) -> bool:
        return "step" not in (self.x, *self.y, self.series, self.color)


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_numeric(rows: Iterable[Row], key: str) -> bool:
    values = [row[key] for row in rows if row.get(key) is not None]
    return bool(values) and all(map(is_number, values))


def numbers(rows: Iterable[Row], key: str) -> list[float]:
    return [math.nan if row.get(key) is None else row[key] for row in rows]


def levels(rows: Sequence[Row], key: str) -> list[Any]:
    """The values of a column: numbers and truth values in order, and names as the table has them."""
    found = list(dict.fromkeys(row.get(key) for row in rows))
    if any(isinstance(value, str) for value in found):
        return found
    return sorted(found, key=lambda value: -math.inf if value is None else value)


def select(rows: Iterable[Row], where: Mapping[str, Any]) -> list[Row]:
    allowed = {key: values if isinstance(values, list) else [values] for key, values in where.items()}
    return [row for row in rows if all(row.get(key) in values for key, values in allowed.items())]


def _label(value: object) -> str:
    return "none" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def value_name(key: str, row: Row) -> str:
    """What to call a row's value in a column, such as "layer 2" or "head 1.3"."""
    value = row.get(key)
    if key == "head" and is_number(value) and is_number(row.get("layer")):
        return f"head {row['layer']}.{value}"
    if is_number(value):
        return f"{key} {_label(value)}"
    return value if isinstance(value, str) else key if value else f"no {key}"


def require_drawable(declared: Declared, table: Sequence[Row]) -> None:
    """Raises if the table lacks a column, or its rows would have to be averaged."""

    def refuse(reason: str) -> InputError:
        return InputError(f'the figure "{declared.title}" cannot be drawn: {reason}')

    columns = list(dict.fromkeys(key for row in table for key in row))
    places = [key for key in (declared.x, declared.series, declared.style, declared.menu) if key]
    places += declared.y if declared.kind == "heat_map" else []
    for key in (*places, *declared.measures, *declared.where):
        if key not in columns:
            raise refuse(f"the table has no column {key}; it has {', '.join(columns)}")
    if not (rows := select(table, declared.where)):
        raise refuse(f"no row has {dict(declared.where)}")
    for key in (*declared.measures, *([declared.x] if declared.log_x else [])):
        if not is_numeric(rows, key):
            raise refuse(f"the column {key} does not hold numbers, one to a row")
    for key in places:
        if any(isinstance(row.get(key), list | dict) for row in rows):
            raise refuse(f"the column {key} does not hold one number or name to a row")
    keys = list(dict.fromkeys(["step", *places]))
    if declared.kind != "scatter" and len({tuple(map(row.get, keys)) for row in rows}) < len(rows):
        raise refuse(f"several rows have the same {' and '.join(keys)}; tell them apart with series, menu or where")


def _errors(rows: Sequence[Row], key: str) -> list[float] | None:
    errors = [abs(row.get(f"{key}_se") or 0) for row in rows] if is_numeric(rows, f"{key}_se") else []
    return errors if any(errors) else None


def _split_into_series(declared: Declared, rows: Sequence[Row], x_of: Mapping[Any, float]) -> list[Series]:
    """Colours tell apart the values of `series`. Dashes tell apart the columns of `y` and the values of `style`."""
    parts, styles = levels(rows, declared.series), levels(rows, declared.style)
    variants = [(key, style) for key in declared.y for style in styles]
    colored = [part for part in parts if part not in REFERENCES]
    uses_dashes = declared.kind == "lines" and declared.series and len(colored) <= len(COLORS)
    found: list[Series] = []
    for part in parts:
        for variant, (key, style) in enumerate(variants):
            own = [row for row in rows if row.get(declared.series) == part and row.get(declared.style) == style]
            own = sorted((row for row in own if row.get(declared.x) in x_of), key=lambda row: x_of[row.get(declared.x)])
            if not is_numeric(own, key):
                continue
            names = [value_name(declared.series, own[0])] if declared.series else []
            names += [key] if len(declared.y) > 1 else []
            names += (
                [value_name(declared.style, own[0])] if declared.style and (style is not False or not names) else []
            )
            if uses_dashes and len(variants) <= len(DASHES):
                color, dash = COLORS[colored.index(part)] if part in colored else BLACK, DASHES[variant]
            else:
                color, dash = nth_look(len(found)) if part in colored else (BLACK, DASHES[variant % len(DASHES)])
            series = Series(
                ", ".join(names) or key,
                [x_of[row.get(declared.x)] for row in own],
                numbers(own, key),
                color,
                dash,
                x_errors=_errors(own, declared.x),
                y_errors=_errors(own, key),
                shades=numbers(own, declared.color) if declared.color else None,
                markers=len(own) <= MOST_MARKERS,
            )
            found.append(series)
    return found


def _name_the_largest(lines: list[Series]) -> list[Series]:
    """Of too many lines for a legend, those that reach furthest from 0 keep their names, and the rest turn grey."""
    if len(lines) <= MOST_NAMED_LINES:
        return lines

    def reach(line: Series) -> float:
        return math.inf if line.color == BLACK else max(abs(y) for y in line.y if not math.isnan(y))

    ranked = sorted(range(len(lines)), key=lambda index: -reach(lines[index]))
    named, others = sorted(ranked[: MOST_NAMED_LINES - 1]), ranked[MOST_NAMED_LINES - 1 :]
    faint = [Series("", lines[index].x, lines[index].y, FAINT, markers=len(lines[index].x) == 1) for index in others]
    faint[0] = replace(faint[0], name=f"{len(others)} others")
    for rank, index in enumerate(named):
        color, dash = (BLACK, lines[index].dash) if lines[index].color == BLACK else nth_look(rank)
        faint.append(replace(lines[index], color=color, dash=dash))
    return faint


def _heat_map(declared: Declared, rows: Sequence[Row]) -> Panel:
    x, (y,) = declared.x, declared.y
    across, down, values = levels(rows, x), levels(rows, y), numbers(rows, declared.color)
    value_at = {(row.get(x), row.get(y)): value for row, value in zip(rows, values, strict=True)}
    return Panel(
        "heat_map",
        declared.title,
        labelled_axis(x, list(map(_label, across))),
        labelled_axis(y, list(map(_label, down))),
        cells=[[value_at.get((column, line), math.nan) for column in across] for line in down],
        color_scale=color_scale(declared.color, values),
    )


def _series_panel(declared: Declared, rows: Sequence[Row], value_title: str) -> Panel:
    places = levels(rows, declared.x)
    if declared.kind != "bars" and is_numeric(rows, declared.x):
        x_of = {place: place for place in places if place is not None}
        is_count = declared.x != "step" and len(x_of) <= 8 and all(isinstance(place, int) for place in x_of)
        x_axis = Axis(declared.x, declared.log_x, {place: str(place) for place in x_of if is_count})
    else:
        x_of = {place: index for index, place in enumerate(places)}
        x_axis = labelled_axis(declared.x, list(map(_label, places)))
    series = _split_into_series(declared, rows, x_of)
    values = [y for one in series for y in one.y if not math.isnan(y)]
    # A share runs from 0 to 1, so that noise does not look like a result.
    is_share = not declared.log_y and all(key.split("_")[0] in ("r2", "cka", "accuracy") for key in declared.y)
    limits = (min([0, *values]) - 0.03, max([1, *values]) + 0.03) if is_share else None
    y_axis = Axis(value_title, declared.log_y and any(value > 0 for value in values), limits=limits)
    if len(series) == 1 and not declared.series and declared.kind != "lines":
        series = [replace(series[0], name="")]
    if declared.kind == "bars":
        lying = [replace(one, x=one.y, y=one.x, x_errors=one.y_errors, y_errors=None) for one in series]
        return Panel("bars", declared.title, y_axis, x_axis, lying)
    scale = color_scale(declared.color, numbers(rows, declared.color)) if declared.color else None
    series = _name_the_largest(series) if declared.kind == "lines" else series
    return Panel(declared.kind, declared.title, x_axis, y_axis, series, color_scale=scale)


def declared_panels(declared: Declared, rows: Sequence[Row]) -> list[Panel]:
    """A panel for each value of the menu. The rows are those that `where` selects, of one step if it shows one."""
    choices = levels(rows, declared.menu)
    if isinstance(order := declared.where.get(declared.menu), list):
        choices = [choice for choice in order if choice in choices]
    panels = []
    for choice in choices:
        own = [row for row in rows if row.get(declared.menu) == choice]
        name = value_name(declared.menu, own[0]) if declared.menu else ""
        value_title = ", ".join(declared.y) if len(declared.y) <= 3 else "value"
        if value_title == "value" and declared.menu == "measure":
            value_title = name
        panel = _heat_map(declared, own) if declared.kind == "heat_map" else _series_panel(declared, own, value_title)
        panels.append(replace(panel, choice=name))
    return panels
