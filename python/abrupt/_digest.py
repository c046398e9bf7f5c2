"""A digest of a user's code, by which stored tables are known to be out of date."""

import argparse
import contextlib
import dis
import functools
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace

import numpy as np
import torch

LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
COLLECTING_METHODS = ("append", "extend", "add", "update", "setdefault")


def _is_of_library(module: ModuleType | None) -> bool:
    is_built_in = module is not None and module.__name__ in sys.builtin_module_names
    return is_built_in or (getattr(module, "__file__", None) or "").startswith(LIBRARY_FOLDERS)


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _written_names(steps: list[dis.Instruction]) -> set[str]:
    """The global and closure names that the code assigns or mutates. The digest treats them as outputs."""
    names = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    for load, first, second in zip(steps, steps[1:], steps[2:], strict=False):
        collects = first.opname in ("LOAD_ATTR", "LOAD_METHOD") and first.argval in COLLECTING_METHODS
        stores = second.opname in ("STORE_SUBSCR", "DUP_TOP_TWO") or (second.opname, second.arg) == ("COPY", 2)
        if load.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and (collects or stores):
            names.add(load.argval)
    return names


class _Describer:
    def __init__(self) -> None:
        self.seen: dict[int, object] = {}

    def parts(self, value: object, is_asked: bool = False) -> Iterator[object]:
        """The values to hash. A library function's code counts only if passed to `digest` directly (`is_asked`)."""
        if isinstance(value, bool | int | float | str | bytes | slice | range | np.generic | os.PathLike | None):
            yield value
        elif id(value) not in self.seen:
            self.seen[id(value)] = value
            yield from self._parts_of_object(value, is_asked)

    def _parts_of_object(self, value: object, is_asked: bool) -> Iterator[object]:
        if isinstance(value, FunctionType):
            yield from self._parts_of_function(value, is_asked)
        elif isinstance(value, MethodType):
            yield from self.parts((value.__func__, value.__self__))
        elif isinstance(value, staticmethod | classmethod | property | functools.cached_property):
            yield from self.parts([getattr(value, member, None) for member in ("__func__", "fget", "func")])
        elif isinstance(value, functools.partial):
            yield from self.parts((value.func, value.args, value.keywords))
        elif isinstance(value, type):
            for base in value.__mro__:
                members = {} if _is_of_library(sys.modules.get(base.__module__)) else vars(base)
                own = {name: one for name, one in members.items() if callable(one) or not name.startswith("_")}
                yield from self.parts((base.__qualname__, own))
        elif isinstance(value, tuple | list | Mapping):
            for item in value.items() if isinstance(value, Mapping) else value:
                yield from self.parts(item)
        elif isinstance(value, set | frozenset):
            yield sorted(map(repr, value))
        elif isinstance(value, torch.Tensor | np.ndarray):
            array = value.detach().cpu().double().numpy() if isinstance(value, torch.Tensor) else value
            yield hashlib.sha256(array.tobytes()).hexdigest()
        elif isinstance(value, torch.nn.Module):
            yield from self.parts((type(value), value.state_dict()))
        elif isinstance(value, SimpleNamespace | argparse.Namespace) or not _is_of_library(
            sys.modules.get(type(value).__module__)
        ):
            yield from self.parts((type(value), getattr(value, "__dict__", None)))

    def _parts_of_function(self, function: FunctionType, is_asked: bool) -> Iterator[object]:
        yield from self.parts(getattr(function, "__wrapped__", None), is_asked)
        if not is_asked and function.__code__.co_filename.startswith(LIBRARY_FOLDERS):
            return
        codes = list(_codes_in(function.__code__))
        for code in codes:
            yield code.co_code, code.co_names
            yield from self.parts(tuple(constant for constant in code.co_consts if not isinstance(constant, CodeType)))
        yield from self.parts((function.__defaults__, function.__kwdefaults__))

        steps = [step for code in codes for step in dis.get_instructions(code)]
        outer = {step.argval: function.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # a variable that has no value yet
                outer[name] = cell.cell_contents
        written = _written_names(steps)
        for name, value in outer.items():
            if isinstance(value, ModuleType) and not _is_of_library(value):
                yield from self.parts([vars(value).get(member) for code in codes for member in code.co_names])
            elif name not in written:
                yield from self.parts(value)


def digest(*values: object) -> str:
    """A hash of functions or classes, and of the user's own functions, objects and constants that they name."""
    describer = _Describer()
    return hashlib.sha256(repr([list(describer.parts(value, True)) for value in values]).encode()).hexdigest()[:16]
