"""The figures of the results pages."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from studies import Cell, Row

# Text stays text, and the same runs give the same bytes.
matplotlib.rcParams["svg.fonttype"] = "none"
matplotlib.rcParams["svg.hashsalt"] = "abrupt"
matplotlib.rcParams["font.sans-serif"] = ["Helvetica", "Arial", "DejaVu Sans"]


def save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, format="svg", metadata={"Date": None})
    svg = re.sub(r"(?<=[ \"(])(-?\d+\.\d\d)\d+", r"\1", path.read_text())  # a hundredth of a point is fine enough
    path.write_text(re.sub(r" +\n", "\n", svg))


def markdown_image(figure: Figure, path: Path, description: str) -> str:
    """Saves the figure, and returns the Markdown that shows it."""
    save(figure, path)
    return f"![{description}]({path.parent.name}/{path.name})"


def curves_figure(curves: Mapping[str, tuple[Cell, str]], quantity: str, top: float | None = None) -> Figure:
    """A colour for each label, and a line for each seed of its cell's metric."""
    figure = Figure(figsize=(7.6, 3.4), layout="constrained")
    axes = figure.subplots()
    for index, (label, (cell, metric)) in enumerate(curves.items()):
        for rows in cell.curves():
            points = [(row["step"], row[metric]) for row in rows if row.get(metric) is not None]
            [line] = axes.plot(*zip(*points, strict=True), color=f"C{index}", lw=1)
        line.set_label(label)
    axes.set(xlabel="training step", ylabel=quantity, xlim=(0, None), ylim=(0, top))
    axes.spines[["top", "right"]].set_visible(False)
    if len(curves) > 1:
        figure.legend(loc="outside right upper", frameon=False)
    return figure


def levels_figure(curves: Mapping[str, Sequence[Row]], levels: Mapping[str, float]) -> Figure:
    """Each run's loss on a logarithmic axis, with a labelled line at each level."""
    figure = Figure(figsize=(7.6, 3.4), layout="constrained")
    axes = figure.subplots()
    for label, rows in curves.items():
        axes.plot([row["step"] for row in rows[1:]], [row["loss"] for row in rows[1:]], lw=1.2, label=label)
    axes.legend(frameon=False)
    for label, level in levels.items():
        axes.axhline(level, color="gray", lw=0.7, ls=":")
        axes.text(1.01, level, label, transform=axes.get_yaxis_transform(), va="center")
    axes.set(xlabel="training step", ylabel="mean squared error on all entries", xlim=(0, None), yscale="log")
    axes.spines[["top", "right"]].set_visible(False)
    return figure
