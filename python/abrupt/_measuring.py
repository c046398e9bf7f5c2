"""Looking at runs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from abrupt import _core
from abrupt._calls import long_call
from abrupt._errors import InputError, flags_as_keywords
from abrupt._page import Page
from abrupt._registry import refresh_analyses
from abrupt._run import Run, Study, read_table
from abrupt._values import Overrides, PathLike, Row, changes, listed


def evaluate(
    run: PathLike,
    step: int | None = None,
    *,
    split: str = "held_out",
    interventions: Sequence[Mapping[str, Any]] | None = None,
    overrides: Overrides | None = None,
    out: PathLike | None = None,
    record: str | Iterable[str] = (),
    logits: bool = False,
    force: bool = False,
) -> Row:
    """A checkpoint's row of metrics. `out` is a safetensors file for the data, the answers and what you `record`.

    Only with `force` does `out` replace a file that this call did not write.
    """
    if (record or logits) and out is None:
        raise InputError("record and logits need a file as out; a model's run_with_cache needs none")
    with long_call(), flags_as_keywords():
        return _core.Run(run).evaluate(
            step, split, changes(overrides), interventions, out, listed(record), logits, force
        )


def analyze(
    run: PathLike,
    names: str | Iterable[str] = (),
    *,
    steps: Literal["all"] | Iterable[int] = (),
    split: str = "held_out",
    overrides: Overrides | None = None,
    other: PathLike | None = None,
    progress: bool = True,
) -> dict[str, list[Row]]:
    """Runs analyses, by default all quick ones that fit, on both sides of the drop. Returns each one's whole table.

    On a study it covers every run, and each row names its `run`.
    `other` is the run that `connectivity` and `transport` compare with.
    """
    wanted = listed(names) if isinstance(names, Iterable) else [names]
    if wrong := [name for name in wanted if not isinstance(name, str)]:
        raise InputError(
            f'analyze takes the names of analyses, such as "probes", but got {wrong[0]!r:.60}; '
            "give a function of your own a name with @abrupt.register_analysis"
        )
    if isinstance(steps, str) and steps != "all":
        raise InputError(f'steps is "{steps}", but must be "all" or a list of checkpoints')
    listed_steps = None if isinstance(steps, str) else list(steps)
    refresh_analyses()
    is_study = _core.holds_study(run)
    tables: dict[str, list[Row]] = {}
    for one in map(Run, _core.runs_with_checkpoints(run) if is_study else [run]):
        chosen = one.checkpoints if listed_steps is None else listed_steps
        with long_call(one.folder.name if is_study else "analyze", progress) as bar:
            files = _core.analyze(one, wanted, chosen, split, changes(overrides), other, bar)
            bar.finish()
        one.report()
        label = {"run": one.folder.name} if is_study else {}
        for name, file in files.items():
            tables.setdefault(name, []).extend(label | row for row in read_table(file))
    return tables


def forecast(
    run: PathLike,
    step: int | None = None,
    *,
    study: PathLike | None = None,
    look_ahead: bool = True,
    metrics: str | Iterable[str] = (),
) -> Row:
    """The `step` of the run's drop, with `low` and `high` of an 80% interval, from its past and other seeds.

    `step` and `high` are None where the study cannot bound them.
    """
    with long_call() as progress:
        return _core.forecast(run, step, study, look_ahead, listed(metrics), progress)


def report(*paths: PathLike, out: PathLike | None = None, force: bool = False) -> Page:
    """Writes the report of a run or a study, or compares several, by default in comparison.html.

    Only with `force` does it replace a file that is not a report.
    """
    kinds = {_core.holds_study(path) for path in paths}
    if len(kinds) != 1:
        raise InputError("a report needs one or more runs, or one or more studies, and not both")
    if out is None and len(paths) == 1:
        return (Study(paths[0]) if True in kinds else Run(paths[0])).report()
    write = _core.report_studies if True in kinds else _core.report_runs
    file = os.path.abspath("comparison.html" if out is None else out)
    with flags_as_keywords():
        _core.require_replaceable(file, "report", force)
    return Page(write(paths, file))
