"""Adapts an existing module and its data, such as a user's own training loop has, to the core."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import nn

from abrupt import _core
from abrupt._calls import default_types
from abrupt._errors import InputError
from abrupt._layout import Declared
from abrupt._model import Model
from abrupt._module_instance import call_module
from abrupt._modules import ModuleSource
from abrupt._tasks import Batch, Task, TaskInfo, TaskSource

MOST_EVALUATED = 1024  # examples


def _rows(batch: Batch, indices: torch.Tensor) -> Batch:
    tensors = {name: value[indices] for name, value in vars(batch).items() if isinstance(value, torch.Tensor)}
    groups = {name: members[indices] for name, members in batch.groups.items()}
    return dataclasses.replace(batch, groups=groups, counts={}, **tensors)  # type: ignore[arg-type]


def info_for(module: nn.Module, batch: Batch) -> TaskInfo:
    """The task's dimensions, inferred from the batch and from the module's outputs on it."""
    first = _rows(batch, torch.arange(min(len(batch.targets), 2)))
    with torch.no_grad():
        outputs = call_module(
            copy.deepcopy(module).cpu().float().eval(), first.tokens, first.features, first.attention_mask
        )
    tables = [table.num_embeddings for table in module.modules() if isinstance(table, nn.Embedding)]
    return TaskInfo(
        positions=batch.targets.size(1),
        vocabulary=0 if batch.tokens is None else max([int(batch.tokens.max()) + 1, *tables[:1]]),
        features=0 if batch.features is None else batch.features.size(2),
        outputs=outputs.size(2),
        splits={"train": len(batch.targets), "held_out": len(batch.targets)},
    )


class _FixedData(Task):
    def __init__(self, module: nn.Module, data: Batch) -> None:
        self.data, self.known = data, info_for(module, data)

    def info(self) -> TaskInfo:
        return self.known

    def batch(self, split: str, indices: torch.Tensor, generator: torch.Generator) -> Batch:
        return _rows(self.data, indices)


def _copy_of(module: nn.Module) -> nn.Module:
    """A deep copy. A wholly frozen module is unfrozen, since only tensors that require gradients are parameters."""
    is_frozen = not any(parameter.requires_grad for parameter in module.parameters())
    return copy.deepcopy(module).requires_grad_() if is_frozen else copy.deepcopy(module)


def attachment(folder: Path, module: nn.Module, data: Batch | Task) -> Callable[[], None]:
    """A function that gives a recorded run this module and these data, until it is given others."""
    if not isinstance(module, nn.Module) or not isinstance(data, Batch | Task):
        raise InputError(
            "a recorded run takes a torch.nn.Module as module, and an abrupt.Batch or an abrupt.Task as data, "
            f"but got {type(module).__name__} and {type(data).__name__}"
        )

    @functools.cache
    def task() -> TaskSource:
        return TaskSource("data", _FixedData(module, data) if isinstance(data, Batch) else data)

    @functools.cache
    def source() -> ModuleSource:
        return ModuleSource(lambda: _copy_of(module), task().task.info(), Declared())

    config = {
        "task": {"type": "recorded.data"},
        "model": {"type": "recorded.module"},
        "optimizer": {"type": "sgd"},
        "train": {"eval_size": MOST_EVALUATED},
        "drops": [],
    }
    return functools.partial(_core.attach, folder, config, lambda *_: task(), lambda *_: source())


def wrap(
    module: nn.Module,
    batch: Batch,
    *,
    blocks: str | Sequence[str] = (),
    output_projections: str | Sequence[str] = (),
    heads: int | None = None,
) -> Model:
    """A copy of any module, with hook points. `batch` shows its inputs, and the rest is as for `register_model`."""
    if not isinstance(batch, Batch):
        raise InputError(f"wrap takes an abrupt.Batch, to learn the module's inputs from, not a {type(batch).__name__}")
    declared = Declared(blocks=blocks, output_projections=output_projections, heads=heads)
    device = str(next((parameter.device for parameter in module.parameters()), "cpu"))
    with default_types():
        task = info_for(module, batch)
        source = ModuleSource(lambda: _copy_of(module), task, declared)
        return Model(_core.model_of_module(source, vars(task), device), {"type": type(module).__name__})
