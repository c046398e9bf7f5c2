"""Attention patterns as panels."""

from collections.abc import Mapping, Sequence

import torch

from abrupt._figure_declared import value_name
from abrupt._figure_panel import Axis, ColorScale, Panel, color_scale, labelled_axis, printable
from abrupt._values import Row

MOST_MEAN_PATTERNS = 16


def prompt_panels(tokens: Sequence[str], patterns: Mapping[int, torch.Tensor]) -> list[Panel]:
    """A panel for each head. `patterns` holds a tensor [head, query, key] for each layer."""
    keys, queries = (labelled_axis(title, list(map(printable, tokens))) for title in ("key", "query"))
    scale = ColorScale("attention", 0, 1)
    return [
        Panel("heat_map", f"head {layer}.{head}", keys, queries, cells=pattern, color_scale=scale)
        for layer, heads in patterns.items()
        for head, pattern in enumerate(heads.tolist())
    ]


def mean_pattern_panels(rows: Sequence[Row]) -> list[Panel]:
    """The patterns in one step's rows of `attention`. Of many heads, those that have a kind are kept first."""
    rows = [row for row in rows if row["mask"] == "random" and row.get("pattern")]
    kept = sorted(rows, key=lambda row: row["kind"] == "other")[:MOST_MEAN_PATTERNS]
    scale = color_scale("mean attention", [max(line) for row in kept for line in row["pattern"]])
    return [
        Panel(
            "heat_map",
            "Attention maps",
            Axis("key"),
            Axis("query"),
            cells=row["pattern"],
            color_scale=scale,
            choice=f"{value_name('head', row)} ({row['kind']})",
        )
        for row in sorted(kept, key=lambda row: (row["layer"], row["head"]))
    ]
