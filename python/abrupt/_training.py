"""Making runs. A config is a dict or a path, and `overrides` change it by `path.to.key`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from abrupt import _core, _registry, _workers
from abrupt._calls import long_call
from abrupt._errors import Diverged, Error, InputError
from abrupt._run import Run, Study
from abrupt._values import Config, Overrides, PathLike, Row, changes, find_config


def outcome(folder: PathLike) -> Run:
    run = Run(folder)
    run.report()
    if (step := run.summary.get("diverged_at")) is not None:
        raise Diverged(f"the run in {run.folder} diverged: the loss is not finite at step {step}")
    return run


def load_config(config: Config, overrides: Overrides | None = None) -> Row:
    """The config, checked, with every default filled in."""
    with long_call():
        return _core.load_config(find_config(config), changes(overrides))


def train(
    config: Config, out: PathLike, *, overrides: Overrides | None = None, resume: bool = False, progress: bool = True
) -> Run:
    """Trains into a new folder. With `resume` it starts the run, goes on with it, or finds it finished."""
    out = os.path.abspath(out)  # a task or another thread may change the working directory
    _registry.forget_instances()
    with long_call("train", progress) as bar:
        _core.train(find_config(config), changes(overrides), out, resume, bar)
    return outcome(out)


def resume(run: PathLike, steps: int | None = None, *, progress: bool = True) -> Run:
    """Goes on from the last whole checkpoint, to step `steps` if that is given."""
    run = os.path.abspath(run)
    with long_call("resume", progress) as bar:
        _core.resume(run, steps, bar)
    return outcome(run)


def fork(
    run: PathLike,
    out: PathLike,
    *,
    step: int | None = None,
    overrides: Overrides | None = None,
    resume: bool = False,
    progress: bool = True,
) -> Run:
    """Trains a new run that shares the past of `run` up to a checkpoint, by default the last one."""
    run, out = os.path.abspath(run), os.path.abspath(out)
    with long_call("fork", progress) as bar:
        _core.fork(run, Run(run)._step_or_last(step), changes(overrides), out, resume, bar)
    return outcome(out)


def zoom(run: PathLike, every: int | None = None, *, progress: bool = True) -> list[int]:
    """Replays the run's drop with a checkpoint every so many steps, and returns the steps of the new ones."""
    with long_call("zoom", progress) as bar:
        return _core.zoom(os.path.abspath(run), every, bar)


def bench(config: Config, steps: int = 20, *, overrides: Overrides | None = None) -> Row:
    """Times whole training steps, and writes nothing."""
    with long_call():
        return _core.bench(find_config(config), changes(overrides), steps)


def sweep(
    base: Config,
    out: PathLike,
    *,
    grid: Mapping[str, Iterable[Any]] | None = None,
    cases: Mapping[str, Mapping[str, Any]] | None = None,
    seeds: str | Iterable[int] | None = None,
    level: float | None = None,
    overrides: Overrides | None = None,
    jobs: int | None = None,
    index: int | None = None,
    together: int = 1,
    censor: bool = False,
    progress: bool = True,
) -> Study:
    """Trains each case at each point of the grid with each seed, in `jobs` processes, or goes on with that.

    `base` is a config, `{"run": run, "step": step}` for forks, or a whole sweep, as a dict or a file. With an `index`
    it trains that one run, for job arrays. Each process trains `together` runs at a time, to fill a GPU.
    With `censor`, a run is stopped once it is forecast not to learn within its steps. `seeds` may be a text such as
    "0-4,7". A run has learned once its watched curve stays past `level`, by default half-way down the study's drops.
    """
    found = find_config(base)
    file = found if isinstance(found, str) else None
    parts: Row = {} if isinstance(found, str) else found if "base" in found else {"base": found}
    if isinstance(parts.get("base"), str | os.PathLike):
        parts["base"] = {"extends": parts["base"]}
    if "base" in parts:
        parts["base"] = find_config(parts["base"])
    given = {"grid": grid, "cases": cases, "seeds": seeds, "level": level}
    parts |= {key: value for key, value in given.items() if value is not None}
    if isinstance(seeds, Iterable) and not isinstance(seeds, str):
        parts["seeds"] = list(seeds)
    if parts.get("seeds") == []:
        raise InputError("seeds is empty, but must hold a seed")

    _registry.forget_instances()
    _workers.prepare()
    with long_call("sweep", progress) as bar:
        _core.sweep(file, parts, changes(overrides), out, jobs, index, together, censor, bar)
    study = Study(out)
    study.report()
    if crashed := [row for row in study.runs if "error" in row and index in (None, row["index"])]:
        raise Error(
            f"{len(crashed)} of the runs in {Path(out)} failed; repeat the call to try them again. "
            f"{crashed[0]['run']}: {crashed[0]['error']}"
        )
    return study


def explain(
    run: PathLike,
    out: PathLike,
    *,
    seeds: int = 8,
    first_seed: int | None = None,
    parts: Iterable[Mapping[str, Any]] = (),
    jobs: int | None = None,
    progress: bool = True,
) -> Row:
    """Finds what a run's drop was waiting for, by handing parts of its model to fresh seeds in the study `out`.

    Returns `control`, `parts` with the most helpful first, and `findings`. To try `parts` of your own instead, give
    each a `name`, a `kind`, and `changes` to the config by `path.to.key`.
    """
    _workers.prepare()
    with long_call("explain", progress) as bar:
        result = _core.explain(os.path.abspath(run), os.path.abspath(out), seeds, first_seed, jobs, list(parts), bar)
    Run(run).report()
    Study(out).report()
    return result
