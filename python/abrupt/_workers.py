"""A sweep's workers are fresh Pythons. Tasks reach them by value, so a notebook's do too."""

import functools
import pickle
import sys
import tempfile
from pathlib import Path

import cloudpickle

from abrupt import _core, _tasks
from abrupt._errors import warn


@functools.cache
def _scratch() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="abrupt-tasks-")


def prepare() -> None:
    """Tells the core how to start a worker that has the tasks of this moment."""
    tasks = {}
    for name, task_class in _tasks.registered.items():
        try:
            tasks[name] = cloudpickle.dumps(task_class)
        except (pickle.PicklingError, TypeError) as error:
            warn(f"a sweep cannot use the task {name}, which cannot be sent to another process: {error}")
    with tempfile.NamedTemporaryFile(dir=_scratch().name, delete=False) as file:
        pickle.dump(tasks, file)
    paths = [str(path) for path in sys.path]
    program = f"import sys; sys.path[:] = {paths!a}; from abrupt._workers import serve; serve({file.name!a})"
    _core.serve_sweep_workers([sys.executable, "-u", "-c", program])


def serve(file: str) -> None:
    for name, task_class in pickle.loads(Path(file).read_bytes()).items():
        _tasks.register_task(name)(pickle.loads(task_class))
    _core.keep_freed_memory(True)
    _core.serve_sweep_workers([])
