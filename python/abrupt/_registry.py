"""Tasks, models, analyses, hooks and callbacks written in Python."""

import functools
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from abrupt import _core
from abrupt._digest import digest
from abrupt._errors import InputError
from abrupt._layout import Declared
from abrupt._model import Hook, Model, editing
from abrupt._modules import ModuleSource
from abrupt._options import arguments_for, defaults_of
from abrupt._seeding import lock, seeded
from abrupt._tasks import Batch, Task, TaskInfo, TaskSource
from abrupt._values import Row, listed, to_json

TaskClass = TypeVar("TaskClass", bound=type[Task])
ModelMaker = TypeVar("ModelMaker", bound=Callable[..., torch.nn.Module])
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Registered:
    kind: str
    name: str
    settings: Row
    """What is known without the code, as JSON can hold it."""

    def install(self, load: Callable[[], Any]) -> None:
        """Registers the entry with the C++ core. `load` returns the class or the function. It is called at once for
        an analysis, and otherwise not until a config names the entry.
        """
        INSTALLERS[self.kind](self.name, self.settings, load)


registered: dict[tuple[str, str], tuple[Registered, Any]] = {}


@functools.lru_cache(maxsize=8)  # the core asks again whenever it reads a config
def _made(make: Callable[..., object], *arguments: str) -> object:
    return make(*map(json.loads, arguments))


def _cached(make: Callable[..., object]) -> Callable[..., object]:
    return lambda *arguments: _made(make, *map(json.dumps, arguments))


def forget_instances() -> None:
    """Clears the cached tasks and models, so that a new run sees the current files and variables."""
    _made.cache_clear()


def _finite(value: Any) -> Any:
    """The value in JSON's types: tensors become numbers or lists, and NaN and infinity become None."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _row(name: str, given: object) -> Row:
    if not isinstance(given, Mapping) or not all(isinstance(column, str) for column in given):
        raise InputError(f"{name} must give each row as a dict of columns by name, but gave {given!r:.60}")
    return {column: _finite(value) for column, value in given.items()}


def _install_task(name: str, settings: Row, load: Callable[[], type[Task]]) -> None:
    def make(options: Row, seed: int) -> TaskSource:
        return TaskSource(name, load()(**arguments_for(load(), "task", options, seed=seed)))

    _core.add_task(name, settings["defaults"], _cached(make))


def _install_model(name: str, settings: Row, load: Callable[[], Callable[..., torch.nn.Module]]) -> None:
    def make(options: Row, dimensions: Row) -> ModuleSource:
        task = TaskInfo(**dimensions)
        build = functools.partial(load(), **arguments_for(load(), "model", options, task=task))
        return ModuleSource(build, task, Declared(**settings["layout"]))

    _core.add_model(name, settings["defaults"], _cached(make))


def _install_analysis(name: str, settings: Row, load: Callable[[], Callable[..., Any]]) -> None:
    def measure(model: _core.Model, config: Row, step: int, batch: Row) -> list[Row]:
        with seeded(0):
            given = load()(Model(model, config, step=step), Batch(**batch))
            is_table = isinstance(given, Iterable) and not isinstance(given, Mapping | str | torch.Tensor)
            rows = [_row(name, row) for row in (given if is_table else [given])]
        if taken := {column for row in rows for column in row} & {"step", "split"}:
            raise InputError(f"{name} gives the column {min(taken)}, which every row has already; rename it")
        return rows

    _core.add_analysis(name, {"code": digest(load())}, settings["figures"], measure)


def _install_hook(name: str, _: Row, load: Callable[[], Hook]) -> None:
    def act(activation: torch.Tensor, point: str, seed: int | None) -> torch.Tensor:
        with lock, seeded(seed or 0, activation.device):
            return editing(load())(activation, point)

    _core.add_action(name, act)


def _install_callback(name: str, _: Row, load: Callable[[], Callable[..., Any]]) -> None:
    def measure(model: _core.Model, batch: Row) -> Row:
        with seeded(0):
            columns = load()(Model(model, {}), Batch(**batch))
        return {} if columns is None else _row(name, columns)

    _core.add_measurement(name, measure)


INSTALLERS: dict[str, Callable[[str, Row, Callable[[], Any]], None]] = {
    "task": _install_task,
    "model": _install_model,
    "analysis": _install_analysis,
    "hook": _install_hook,
    "callback": _install_callback,
}


def _decorator(kind: str, name: str, settings_of: Callable[[Any], Row] = lambda _: {}) -> Callable[[Any], Any]:
    if not isinstance(name, str) or "." not in name:
        raise InputError(
            f'the {kind}\'s name must hold a dot, as built-in ones never do, such as "my.{kind}"; got {name!r}'
        )

    def register(code: Any) -> Any:
        entry = Registered(kind, name, json.loads(to_json(settings_of(code))))
        entry.install(lambda: code)
        registered[kind, name] = (entry, code)
        return code

    return register


def refresh_analyses() -> None:
    """Notices a constant or a helper that has changed since an analysis was registered."""
    for entry, function in registered.values():
        if entry.kind == "analysis":
            entry.install(functools.partial(lambda code: code, function))


def register_task(name: str) -> Callable[[TaskClass], TaskClass]:
    """Decorates a subclass of `Task`, and makes `name` a `task.type` in this process and in its sweeps."""
    return _decorator("task", name, lambda task_class: {"defaults": defaults_of(task_class, "seed")})


def register_model(
    name: str,
    *,
    blocks: str | Sequence[str] = (),
    output_projections: str | Sequence[str] = (),
    heads: int | None = None,
) -> Callable[[ModelMaker], ModelMaker]:
    """Decorates an `nn.Module`'s class, or a function that returns a module, and makes `name` a `model.type`.

    Its argument `task` gets the `TaskInfo`, and its other arguments are the model's keys in a config. Blocks and heads
    are found by tracing one call. Where that fails, name the submodules, as `blocks="layers.*"` does, and the number
    of `heads` whose outputs each output projection reads.
    """
    layout = {"blocks": listed(blocks), "output_projections": listed(output_projections), "heads": heads}

    def settings_of(maker: Callable[..., torch.nn.Module]) -> Row:
        if isinstance(maker, torch.nn.Module):
            raise InputError("register_model takes a class or a function, not a module: each seed builds its own")
        return {"defaults": defaults_of(maker, "task"), "layout": layout}

    return _decorator("model", name, settings_of)


def register_analysis(name: str, *, figures: Iterable[Mapping[str, Any]] = ()) -> Callable[[Function], Function]:
    """Decorates `function(model, batch)`, which returns a list of rows, and lets `analyze` run it by that name.

    The report draws the `figures`, such as `{"title": "Confidence", "y": ["top"]}`, or else each number by step.
    """
    if "/" in name:
        raise InputError(f"the name of an analysis is that of its file, so it can hold no slash; got {name!r}")
    declared = [dict(figure) | {"y": listed(figure.get("y", []))} for figure in figures]
    return _decorator("analysis", name, lambda _: {"figures": declared})


def register_hook(name: str) -> Callable[[Function], Function]:
    """Decorates `hook(activation, name)`, and makes `name` an `action` of interventions, also in training."""
    return _decorator("hook", name)


def register_callback(name: str) -> Callable[[Function], Function]:
    """Decorates `function(model, batch)`, which returns more columns for each row of metrics, or None.

    It is called in the runs whose `train.measure` lists `name`, with a copy of the model and the held-out data.
    """
    return _decorator("callback", name)
