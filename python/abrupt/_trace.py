"""A trace of one forward pass of a module, from which the module's layout is inferred."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from abrupt._attention import AttentionMode, See


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)


def first_tensor(value: Any) -> Tensor | None:
    return next(tensors_in(value), None)


def with_first_tensor(value: Any, new: Tensor) -> Any:
    """The value, with `new` in the place of its first tensor. A mapping is changed in place."""
    if isinstance(value, Tensor):
        return new
    places = value.keys() if isinstance(value, Mapping) else range(len(value))
    place = next(place for place in places if first_tensor(value[place]) is not None)
    changed: Any = list(value) if isinstance(value, tuple | list) else value
    changed[place] = with_first_tensor(value[place], new)
    return getattr(value, "_make", type(value))(changed) if isinstance(value, tuple) else changed


@dataclass(eq=False)
class Call:
    """One call of a submodule. Times are ticks of a counter that orders calls, additions and attentions."""

    name: str
    module: nn.Module
    input: Tensor | None
    start: int
    end: int = 0
    output: Tensor | None = None
    attentions: frozenset[int] = frozenset()
    """Indices into `Trace.attentions` of the computations whose results flow into this call's input."""

    def holds(self, time: int) -> bool:
        return self.start < time < self.end


@dataclass
class Attention:
    time: int
    heads: int = 0
    width: int = 0
    """Heads times head width if the operation includes its output projection, as in nn.MultiheadAttention; else 0."""


@dataclass
class Trace:
    calls: list[Call] = field(default_factory=list)
    attentions: list[Attention] = field(default_factory=list)
    sums: list[tuple[int, Tensor]] = field(default_factory=list)
    """(time, operand) for each operand of each addition."""


class _Tracer(AttentionMode):
    """Also follows each attention's result, up to a sum or a norm."""

    def __init__(self, batch: int, length: int) -> None:
        super().__init__(batch, length, self._begin_attention)
        self.trace, self.time = Trace(), 0
        self.origins: dict[int, tuple[Tensor, frozenset[int]]] = {}  # by id; holding the tensor prevents id reuse

    def tick(self) -> int:
        self.time += 1
        return self.time

    def attentions_of(self, value: Any) -> frozenset[int]:
        return frozenset().union(*(self.origins[id(one)][1] for one in tensors_in(value) if id(one) in self.origins))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        earlier, name = self.count, getattr(func, "__name__", "")
        result = super().__torch_function__(func, types, args, kwargs)
        if name.strip("_") in ("add", "iadd", "radd"):
            self.trace.sums += [(self.tick(), term) for term in tensors_in(args)]
        elif "norm" not in name:
            is_attention = self.count > earlier
            origins = frozenset([earlier]) if is_attention else self.attentions_of((args, kwargs))
            if origins and not (is_attention and self.trace.attentions[-1].width):
                self.origins |= {id(one): (one, origins) for one in tensors_in(result)}
        return result

    def _begin_attention(self, _: int) -> See:
        attention = Attention(self.tick())
        self.trace.attentions.append(attention)

        def see(point: str, activation: Tensor) -> Tensor:
            if point == "attn.hook_pattern":
                attention.heads = activation.size(1)
            elif point == "attn.hook_z":
                attention.width = activation.size(2) * activation.size(3)
            return activation

        return see


def trace(module: nn.Module, run: Callable[[], object], batch: int, length: int) -> Trace:
    """Calls `run`, which gives the module an input of that size."""
    tracer, open_calls = _Tracer(batch, length), []
    names = {submodule: name for name, submodule in module.named_modules() if name}

    def begin(submodule: nn.Module, args: Any, kwargs: Any) -> None:
        given = first_tensor((args, kwargs))
        open_calls.append(
            Call(names[submodule], submodule, given, tracer.tick(), attentions=tracer.attentions_of(given))
        )
        tracer.trace.calls.append(open_calls[-1])

    def end(_: nn.Module, __: Any, output: Any) -> None:
        call = open_calls.pop()
        call.end, call.output = tracer.tick(), first_tensor(output)

    with ExitStack() as stack:
        for submodule in names:
            stack.enter_context(submodule.register_forward_pre_hook(begin, with_kwargs=True))
            stack.enter_context(submodule.register_forward_hook(end))
        with torch.no_grad(), tracer:
            run()
    return tracer.trace
