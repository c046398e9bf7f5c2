"""The panels of a run: its watched curves, and the figures of an analysis."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING

from abrupt._errors import InputError
from abrupt._figure_attention import mean_pattern_panels
from abrupt._figure_built_in import BUILT_IN, each_number_by_step, with_readable_names
from abrupt._figure_declared import Declared, declared_panels, is_numeric, levels, numbers, require_drawable, select
from abrupt._figure_panel import DASHES, GREY, Axis, Panel, Series, nth_look
from abrupt._values import Row

if TYPE_CHECKING:
    from abrupt._run import Run

MOST_EARLY_SPAN = 3  # values before the plateau may stretch an axis this many times before they are cut off
COMPARED_WITH_FINAL_MODEL = ("transplant", "connectivity")


def _watched_metrics(run: "Run") -> list[str]:
    return list(dict.fromkeys(watch["metric"] for watch in run.config.get("drops") or ())) or ["loss"]


def _around_drops(panel: Panel, drops: Sequence[Row]) -> Panel:
    """Shades the drops. Where the first steps would flatten the rest, the axis fits the values from the plateau on."""
    panel = replace(panel, drops=[(drop["start"], drop["end"]) for drop in drops])
    if not drops or panel.y.log or panel.y.limits:
        return panel
    points = [(x, y) for one in panel.series for x, y in zip(one.x, one.y, strict=True) if math.isfinite(y)]
    values, later = [y for _, y in points], [y for x, y in points if x >= drops[0]["plateau_start"]]
    span = max(later, default=0) - min(later, default=0)
    # Values that only rise from 0 to their later level are worth seeing whole.
    if not span or max(values) - min(values) <= MOST_EARLY_SPAN * (max(0, *later) - min(0, *later)):
        return panel
    return replace(panel, y=replace(panel.y, limits=(min(later) - span / 10, max(later) + span / 3)))


def _curve_panel(run: "Run", metric: str, metrics: Sequence[Row]) -> Panel:
    columns = dict.fromkeys(key for row in metrics for key in row)
    series = []
    for index, key in enumerate([metric, *(key for key in columns if key.endswith((f"/{metric}", f"train_{metric}")))]):
        if rows := [row for row in metrics if is_numeric([row], key)]:
            series.append(
                Series(key, numbers(rows, "step"), numbers(rows, key), *nth_look(index), markers=len(rows) < 2)
            )
    series.reverse()  # the watched curve is drawn last, over the others
    ends = [metrics[0]["step"], metrics[-1]["step"]]
    for index, floor in enumerate(select(run.floors, {"metric": metric})):
        name, dash = f"{floor['name']}: {floor['value']:.3g}", DASHES[(index + 1) % len(DASHES)]
        series.append(Series(name, ends, [floor["value"]] * 2, GREY, dash, markers=False))
    panel = Panel("lines", metric, Axis("step"), Axis(metric), series)
    return _around_drops(panel, select(run.drops, {"metric": metric}))


def curve_panels(run: "Run") -> list[Panel]:
    metrics, watched = run.metrics, _watched_metrics(run)
    if not (logged := [metric for metric in watched if is_numeric(metrics, metric)]):
        raise InputError(f"{run.folder} has logged no {' or '.join(watched)} to draw")
    return [_curve_panel(run, metric, metrics) for metric in logged]


def _stored_declarations(run: "Run", analysis: str) -> list[Declared]:
    file = run.folder / "analysis" / "figures" / f"{analysis}.json"
    members = {member.name for member in fields(Declared)}
    try:
        stored = json.loads(file.read_bytes()) if file.exists() else []
        return [Declared(**{key: one[key] for key in members & one.keys()}) for one in stored]
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{file} does not hold a list of figures; analyze writes it again") from error


def _figures(analysis: str, stored: list[Declared], rows: list[Row]) -> Iterator[tuple[Declared, Sequence[Row]]]:
    """Each figure that one split's rows allow, with the rows that it selects."""
    figures = [*(BUILT_IN[analysis](rows) if analysis in BUILT_IN else ())]
    figures += [(one, rows) for one in stored if all(one.title != other.title for other, _ in figures)]
    for declared, table in figures or each_number_by_step(rows):
        selected = select(table, declared.where)
        # A built-in analysis, whose name has no dot, declares figures for rows and columns that only some models give.
        if "." not in analysis:
            declared = replace(declared, y=[key for key in declared.y if any(key in row for row in selected)])
            if not declared.y or not all(is_numeric(selected, key) for key in declared.measures):
                continue
        require_drawable(declared, table)
        yield declared, selected


def _in_group(declared: Declared, rows: Sequence[Row], group: str) -> Declared:
    def column(key: str) -> str:
        return f"{key}_{group}" if key in declared.measures and is_numeric(rows, f"{key}_{group}") else key

    return replace(declared, y=list(map(column, declared.y)), color=column(declared.color))


def _shown_step(run: "Run", analysis: str, rows: Sequence[Row], wanted: int | None) -> int:
    """The wanted step. By default the last, or one before the drop where the last compares a model with itself."""
    steps: list[int] = levels(rows, "step")
    if wanted is not None:
        return wanted
    if analysis in COMPARED_WITH_FINAL_MODEL and rows[-1].get("final_step") == steps[-1]:
        start = (run.main_drop or {}).get("start", 0)
        return max((step for step in steps if step <= start), default=steps[0])
    return steps[-1]


def _split_panels(run: "Run", analysis: str, rows: list[Row], step: int | None, group: str) -> Iterator[Panel]:
    def with_step(panel: Panel, shown: int) -> Panel:
        return replace(panel, choice=", ".join(filter(None, (panel.choice, f"step {shown}"))))

    drops = select(run.drops, {"metric": _watched_metrics(run)[0]})
    for ungrouped, selected in _figures(analysis, _stored_declarations(run, analysis), rows):
        declared = _in_group(ungrouped, selected, group)
        if declared.shows_one_step:
            shown = _shown_step(run, analysis, selected, step)
            yield from (with_step(one, shown) for one in declared_panels(declared, select(selected, {"step": shown})))
        else:
            is_over_steps = declared.x == "step" and declared.kind in ("lines", "scatter")
            for panel in declared_panels(declared, selected):
                yield _around_drops(panel, drops) if is_over_steps else panel
    if analysis == "attention":
        shown = _shown_step(run, analysis, rows, step)
        yield from (with_step(one, shown) for one in mean_pattern_panels(select(rows, {"step": shown})))


def analysis_panels(run: "Run", analysis: str, step: int | None = None, group: str | None = None) -> list[Panel]:
    table = with_readable_names(analysis, run.table(analysis))
    if step is not None and step not in (steps := levels(table, "step")):
        raise InputError(f"{analysis} was not measured at step {step!r}; its steps are {', '.join(map(str, steps))}")
    if group is None:
        group = _watched_metrics(run)[0].partition("_")[2]  # "masked", of loss_masked
    elif group != "all" and not any(key.endswith(f"_{group}") for row in table for key in row):
        raise InputError(f"{analysis} has no columns for a group {group!r}, such as loss_{group}")
    panels, splits = [], levels(table, "split")
    for split in splits:
        suffix = "" if splits in ([None], ["held_out"]) else split
        for panel in _split_panels(run, analysis, select(table, {"split": split}), step, group):
            panels.append(replace(panel, choice=", ".join(filter(None, (panel.choice, suffix)))))
    if not panels:
        raise InputError(f"the table {analysis} has no column of numbers to draw")
    return panels
