"""Tasks written in Python."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import torch

from abrupt import _core
from abrupt._errors import InputError
from abrupt._values import Row

Watch = Mapping[str, Literal["down", "up"]]


def watches(watch: Watch) -> list[Row]:
    """As a config's `drops`."""
    return [{"metric": metric, "direction": direction} for metric, direction in watch.items()]


@dataclass(kw_only=True)
class Batch:
    """Sequences and what the model should answer. Tensors are on the CPU, and [batch, position] but for `features`."""

    tokens: torch.Tensor | None = None
    targets: torch.Tensor
    """Classes in int64, for a cross-entropy, or numbers in fp32, for a squared error; several take a third axis."""
    weights: torch.Tensor | None = None
    """Each target's share in the loss, in fp32."""
    groups: Mapping[str, torch.Tensor] = field(default_factory=dict)
    """Boolean masks of positions, each of which gets metrics of its own, such as `loss_NAME`."""
    features: torch.Tensor | None = None
    """Real inputs in fp32, [batch, position, feature]."""
    attention_mask: torch.Tensor | None = None
    """Boolean [batch, key] or [batch, query, key], true where attention may look."""
    prompt_length: int = 0
    """If not 0, each target is the next token, and a model is also measured on going on from this many tokens."""
    perplexity: bool = False
    counts: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        optional = {name: getattr(self, name) for name in ("tokens", "weights", "features", "attention_mask")}
        given = {name: value for name, value in optional.items() if value is not None}
        for name, value in {**self.groups, **given, "targets": self.targets}.items():
            if not isinstance(value, torch.Tensor):
                raise InputError(f"a batch's {name} must be a torch.Tensor, not {type(value).__name__}")
        if not self.targets.is_floating_point() and self.targets.numel() and self.targets.min() < 0:
            raise InputError(
                "a batch's classes cannot be negative; to leave a target out, give it any class and 0 in weights"
            )

    def score(self, outputs: torch.Tensor) -> Row:
        """The row of metrics that a model's outputs on this batch earn."""
        if outputs.dim() != 3 or outputs.shape[: max(2, self.targets.dim())] != self.targets.shape:
            raise InputError(f"the outputs are {list(outputs.shape)}, but the targets are {list(self.targets.shape)}")
        return _core.score(outputs, self)


@dataclass(kw_only=True)
class TaskInfo:
    """What a task needs of a model, and what is known about it."""

    positions: int
    vocabulary: int = 0
    features: int = 0
    outputs: int = 1
    """At each position: the number of classes, or 1 for a real number."""
    causal: bool = False
    """Whether later tokens give the answers away, so that the model must not see them."""
    splits: Mapping[str, int | None] = field(default_factory=lambda: {"train": None, "held_out": None})
    """The number of examples in each split, or None for an endless one."""
    floors: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """What simple strategies score, such as `{"guess": {"loss": 2.3}}`."""
    watch: Watch = field(default_factory=lambda: {"loss": "down"})
    """The curves in which to look for drops, each with the way in which it improves."""


class Task(ABC):
    """A source of data. The arguments of its constructor are its keys in a config, where `seed` is `task.seed`."""

    @abstractmethod
    def info(self) -> TaskInfo: ...

    @abstractmethod
    def batch(self, split: str, indices: torch.Tensor, generator: torch.Generator) -> Batch:
        """An example for each index, which in a finite split says which one. Draw only from `generator`."""

    def probe_targets(self, batch: Batch) -> Mapping[str, torch.Tensor] | None:
        """What `probes` reads from the states: [batch, position], or with a third axis. NaN leaves a position out."""
        return None

    def relations(self, batch: Batch) -> Mapping[str, torch.Tensor] | None:
        """Which keys a head may look for, each as a boolean [query, key] or [batch, query, key]."""
        return None

    def counterfactual(self, batch: Batch) -> Batch | None:
        """For each example a changed one, for `patching` and `circuit`. By default it is the example before."""
        return None


class TaskSource:
    """A task as the core sees it."""

    def __init__(self, name: str, task: Task) -> None:
        self.name, self.task = name, task
        info = task.info()
        floors = [
            {"name": strategy, "metric": metric, "value": float(value)}
            for strategy, scores in info.floors.items()
            for metric, value in scores.items()
        ]
        self.info = vars(info) | {"floors": floors, "drops": watches(info.watch)}

        indices = torch.arange(16) % (info.splits.get("train") or 16)
        first, second = (vars(self.draw("train", indices.clone(), 0)).values() for _ in range(2))
        if any(torch.is_tensor(a) and not torch.equal(a, b) for a, b in zip(first, second, strict=True)):
            raise InputError(
                f"the task {name} gives two batches for one generator, so its runs could not be repeated or resumed; "
                "draw all random numbers with generator=generator"
            )

    def draw(self, split: str, indices: torch.Tensor, seed: int) -> Batch:
        batch = self.task.batch(split, indices, torch.Generator().manual_seed(seed))
        if not isinstance(batch, Batch):
            raise InputError(f"the task {self.name} must give an abrupt.Batch, not {type(batch).__name__}")
        return batch

    def ask(self, method: str, batch: Row) -> Any:
        """One of the task's methods for the analyses."""
        answer = getattr(self.task, method)(Batch(**batch))
        if method == "counterfactual" and not isinstance(answer, Batch | None):
            raise InputError(f"counterfactual of the task {self.name} must give a Batch, not {type(answer).__name__}")
        if method != "counterfactual" and answer is not None:
            return checked_tensors(answer, f"{method} of the task {self.name}")
        return answer


def checked_tensors(given: object, source: str) -> dict[str, torch.Tensor]:
    if not isinstance(given, Mapping) or not all(isinstance(k, str) and torch.is_tensor(v) for k, v in given.items()):
        raise InputError(f"{source} must give a dict of tensors by name, but gave {given!r:.60}")
    return dict(given)
