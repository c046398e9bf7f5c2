"""A digest of a user's code, by which stored tables are known to be out of date."""

import dis
import functools
import hashlib
import inspect
import sysconfig
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType

import numpy as np
import torch

LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


class _Describer:
    def __init__(self, with_containers: bool) -> None:
        self.with_containers = with_containers
        self.seen: dict[int, object] = {}

    def parts(self, value: object, is_asked: bool = False) -> Iterator[object]:
        if isinstance(value, bool | int | float | str | bytes | slice | range | None):
            yield value
        elif id(value) not in self.seen:
            self.seen[id(value)] = value
            yield from self._parts_of_object(value, is_asked)

    def _parts_of_object(self, value: object, is_asked: bool) -> Iterator[object]:
        if isinstance(value, FunctionType):
            yield from self._parts_of_function(value, is_asked)
        elif isinstance(value, MethodType):
            yield from self.parts((value.__func__, value.__self__))
        elif isinstance(value, functools.partial):
            yield from self.parts((value.func, value.args, tuple(value.keywords.items())))
        elif isinstance(value, type):
            yield from self.parts(
                tuple(one for base in value.__mro__ for one in vars(base).values() if inspect.isfunction(one))
            )
        elif isinstance(value, tuple) or (self.with_containers and isinstance(value, list | Mapping)):
            for item in value.items() if isinstance(value, Mapping) else value:
                yield from self.parts(item)
        elif isinstance(value, frozenset) or (self.with_containers and isinstance(value, set)):
            yield sorted(map(repr, value))
        elif self.with_containers and isinstance(value, torch.Tensor | np.ndarray):
            array = value.detach().cpu().double().numpy() if isinstance(value, torch.Tensor) else value
            yield hashlib.sha256(array.tobytes()).hexdigest()
        elif is_asked:  # an object that is called
            yield from self.parts((type(value), getattr(value, "__dict__", None)))

    def _parts_of_function(self, function: FunctionType, is_asked: bool) -> Iterator[object]:
        yield from self.parts(getattr(function, "__wrapped__", None), is_asked)
        if not is_asked and function.__code__.co_filename.startswith(LIBRARY_FOLDERS):
            return
        codes = list(_codes_in(function.__code__))
        steps = [step for code in codes for step in dis.get_instructions(code)]
        written = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}  # such as counters
        outside = {step.argval: function.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"}
        outside |= inspect.getclosurevars(function).nonlocals
        for code in codes:
            yield code.co_code, code.co_names
            yield from self.parts(tuple(constant for constant in code.co_consts if not isinstance(constant, CodeType)))
        yield from self.parts((function.__defaults__, tuple((function.__kwdefaults__ or {}).items())))
        yield from self.parts(tuple(value for name, value in outside.items() if name not in written))


def digest(*values: object, with_containers: bool = False) -> str:
    """Of functions or classes, and of the user's own functions and constants that they refer to.

    Lists, dicts and arrays count only `with_containers`, since code often collects results in them as it runs.
    """
    describer = _Describer(with_containers)
    return hashlib.sha256(repr([list(describer.parts(value, True)) for value in values]).encode()).hexdigest()
