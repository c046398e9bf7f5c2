"""A sweep's workers are fresh Pythons. What was registered reaches them by value, so a notebook's types do too."""

import functools
import pickle
import sys
import tempfile
from pathlib import Path
from typing import Any

import cloudpickle

from abrupt import _core
from abrupt._errors import InputError
from abrupt._registry import Registered, registered


@functools.cache
def _scratch() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="abrupt-types-")


def _pickled(code: object) -> bytes | str:
    """The class or the function, or why it cannot be pickled, which matters only to a sweep that uses it."""
    try:
        return bytes(cloudpickle.dumps(code))
    except Exception as error:  # pickling runs the user's code
        return repr(error)


def _unpickled(entry: Registered, pickled: bytes | str) -> Any:
    cause = pickled
    if isinstance(pickled, bytes):
        try:
            return pickle.loads(pickled)
        except Exception as error:
            cause = repr(error)
    raise InputError(
        f"the {entry.kind} {entry.name} cannot be sent to a sweep's workers: {cause!s}; "
        "make what cannot be pickled in its __init__, or define it in a module that they can import"
    )


def prepare() -> None:
    """Tells the core how to start a worker that has the types of this moment."""
    types = [(entry, _pickled(code)) for entry, code in registered.values() if entry.kind != "analysis"]
    with tempfile.NamedTemporaryFile(dir=_scratch().name, delete=False) as file:
        pickle.dump(types, file)
    paths = [str(path) for path in sys.path]
    program = f"import sys; sys.path[:] = {paths!a}; from abrupt._workers import serve; serve({file.name!a})"
    _core.serve_sweep_workers([sys.executable, "-u", "-c", program])


def serve(file: str) -> None:
    for entry, pickled in pickle.loads(Path(file).read_bytes()):
        entry.install(functools.cache(functools.partial(_unpickled, entry, pickled)))
    _core.keep_freed_memory(True)
    _core.serve_sweep_workers([])
