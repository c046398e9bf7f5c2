"""The plain description of a figure, which matplotlib and plotly both draw."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["lines", "bars", "heat_map", "scatter"]
Dash = Literal["solid", "dash", "dot", "dashdot"]

# Okabe and Ito's palette without its faint yellow, then four more colours.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#8c510a", "#999933", "#882255")
DASHES: tuple[Dash, ...] = ("solid", "dash", "dot", "dashdot")
BLACK, GREY, FAINT, DROP_COLOR = "#222222", "#6b7580", "#cfd4d9", "#fae9c4"
MOST_TICKS = 64
TICK_INCHES = 0.15  # the room that one label needs along an axis


@dataclass(frozen=True)
class Axis:
    title: str
    log: bool = False
    ticks: Mapping[float, str] = field(default_factory=dict)
    """Labels by coordinate, in place of the automatic ones."""
    limits: tuple[float, float] | None = None

    @property
    def longest_label(self) -> int:
        """In characters."""
        return max(map(len, self.ticks.values()), default=0)


@dataclass(frozen=True)
class Series:
    """A line, a set of bars or a set of points. NaN is a missing value."""

    name: str
    """Empty for a series that the legend leaves out."""
    x: Sequence[float]
    y: Sequence[float]
    color: str = COLORS[0]
    dash: Dash = "solid"
    x_errors: Sequence[float] | None = None
    y_errors: Sequence[float] | None = None
    shades: Sequence[float] | None = None
    """The numbers that colour a scatter's points."""
    markers: bool = True


@dataclass(frozen=True)
class ColorScale:
    title: str
    low: float
    high: float

    @property
    def diverging(self) -> bool:
        return self.low < 0


@dataclass(frozen=True)
class Panel:
    """One pair of axes. Bars lie on their sides, so their series have the values in `x`."""

    kind: Kind
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series] = ()
    cells: Sequence[Sequence[float]] = ()
    """A heat map's values, [row][column], with row 0 at the top."""
    color_scale: ColorScale | None = None
    drops: Sequence[tuple[float, float]] = ()
    """The first and last step of each shaded drop."""
    choice: str = ""
    """What tells apart the panels of one title: a menu's value, the split or the step."""

    @property
    def heading(self) -> str:
        return f"{self.title}: {self.choice}" if self.choice else self.title

    @property
    def legend(self) -> list[str]:
        return [one.name for one in self.series if one.name]

    @property
    def inches(self) -> tuple[float, float]:
        """The width and height inside the axes, with room for every tick's label and every line of the legend."""
        width, height = (TICK_INCHES * len(axis.ticks) for axis in (self.x, self.y))
        if self.kind == "heat_map":
            return max(width, 2.3), max(height, 2.3)
        if self.kind == "bars":
            height = len(self.y.ticks) * (0.1 + 0.08 * len(self.series))
        return max(width, 3.9), max(height, 2.5, 0.2 * (len(self.legend) + 1))

    @property
    def slants_labels(self) -> bool:
        """Whether the labels of the horizontal axis would touch if they were written level."""
        return 0.068 * (self.x.longest_label + 1) * len(self.x.ticks) > self.inches[0]


def labelled_axis(title: str, labels: Sequence[str]) -> Axis:
    """An axis with label i at coordinate i, so that equal labels stay apart. A long one shows every n-th label."""
    stride = math.ceil(len(labels) / MOST_TICKS)
    return Axis(title, ticks={index: labels[index] for index in range(0, len(labels), stride)})


def color_scale(title: str, values: Sequence[float]) -> ColorScale:
    """Shades for values of one sign, and two colours about 0 for values of both."""
    finite = [value for value in values if math.isfinite(value)]
    top = max(map(abs, finite), default=0) or 1
    return ColorScale(title, -top if min(finite, default=0) < 0 else 0, top)


def nth_look(index: int) -> tuple[str, Dash]:
    return COLORS[index % len(COLORS)], DASHES[index // len(COLORS) % len(DASHES)]


def printable(text: str) -> str:
    """With line breaks and control characters written as escapes."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def grid(panels: Sequence[Panel]) -> list[Sequence[Panel]]:
    """The panels in rows: four abreast if all are heat maps, else two."""
    across = 4 if all(panel.kind == "heat_map" for panel in panels) else 2
    return [panels[start : start + across] for start in range(0, len(panels), across)]
