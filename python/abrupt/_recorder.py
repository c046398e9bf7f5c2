"""A run folder for a training loop of your own."""

import json
import math
import operator
import os
import time
from collections.abc import Mapping
from pathlib import Path
from types import TracebackType
from typing import Any, SupportsFloat, SupportsIndex

import torch

from abrupt import _core
from abrupt._arrays import refuse_sharded
from abrupt._build import __version__
from abrupt._errors import Error, InputError, warn
from abrupt._run import Run
from abrupt._tasks import Batch, Task, Watch, watches
from abrupt._values import PathLike, Row

LAST_STEP = 999_999_999  # the name of a checkpoint has nine digits


def _checked_step(step: SupportsIndex) -> int:
    if not isinstance(step, SupportsIndex) or not 0 <= operator.index(step) <= LAST_STEP:
        raise InputError(f"step is {step!r}, but must be an integer from 0 to {LAST_STEP:,}")
    return operator.index(step)


def _number(name: str, value: Any) -> float | None:
    if hasattr(value, "item") and math.prod(value.shape) == 1:  # PyTorch's and NumPy's
        value = value.item()
    if not isinstance(value, int | float | None):
        raise InputError(f"the metric {name} must be one number, but is {value!r:.60}")
    return None if value is None or not math.isfinite(value) else value + 0  # a bool becomes a number


class Recorder:
    """Writes the metrics and the weights of any module as a run, which has drops, a report and analyses of weights.

    `watch` names the curves in which to look for drops. `config` is whatever you want the report to list, and a
    comparison to tell runs apart by. With `resume`, a run that is there goes on from the first step that you log,
    and whatever that replaces is moved to its folder `abandoned-N`. It keeps its `watch` and `config` unless given.
    With held-out `data`, its `run` also has models, and every analysis that needs no training.
    """

    def __init__(
        self,
        folder: PathLike,
        module: torch.nn.Module,
        *,
        watch: Watch | None = None,
        config: Mapping[str, Any] | None = None,
        resume: bool = False,
        data: Batch | Task | None = None,
    ) -> None:
        self._module = module
        saved = module.state_dict()
        for name, value in saved.items():
            refuse_sharded(value, name, "record an unsharded copy of the module, on one rank")
        parameters = {name: value for name, value in module.named_parameters() if name in saved and value.numel()}
        folder = Path(os.path.abspath(folder))  # the loop may change its working directory
        earlier = Run(folder).config if resume and (folder / "config.json").exists() else {}
        settings = {"model": {"type": type(module).__name__}, **(earlier if config is None else config)}
        settings["drops"] = watches(watch) if watch else earlier.get("drops", watches({"loss": "down"}))
        machine = {
            "abrupt_version": __version__,
            "libtorch_version": torch.__version__,
            "device": str(next((value.device for value in parameters.values()), "cpu")),
            "threads": torch.get_num_threads(),
        }
        plain_settings = json.loads(json.dumps(settings, default=str), parse_constant=str)
        self._recording: _core.Recording | None = _core.Recording(
            folder, plain_settings, machine, list(parameters), resume
        )
        self._run = Run(folder) if data is None else Run(folder, module=module, data=data)
        self._step: int | None = None
        self._row: Row = {}  # the newest step's, which further calls may add to
        self._is_written = True
        self._started = time.monotonic()

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.close(finished=kind is None)

    @property
    def run(self) -> Run:
        """The run, with all that has been logged so far."""
        self._write_row()
        return self._run

    def log(
        self,
        step: SupportsIndex,
        metrics: Mapping[str, SupportsFloat | None] | None = None,
        **named: SupportsFloat | None,
    ) -> None:
        """Adds metrics to the row of a step, which is written once a checkpoint or a later step comes."""
        self._open_recording()
        step = _checked_step(step)
        values = {name: _number(name, value) for name, value in {**(metrics or {}), **named}.items()}
        if self._step is None:
            earlier = [row for row in self._run.metrics if row["step"] < step]
            self._started -= (earlier[-1].get("seconds") or 0) if earlier else 0
        elif step < self._step:
            raise InputError(f"step {step} comes after step {self._step}, but steps must not go back")
        elif step > self._step:
            self._write_row()
            self._row = {}
        self._step, self._is_written = step, False
        self._row = {"step": step, "seconds": time.monotonic() - self._started, **self._row, **values} | {"step": step}

    def checkpoint(self, step: SupportsIndex) -> None:
        """Saves the module's `state_dict` as that of a step."""
        step = _checked_step(step)
        self._write_row()
        tensors = {name: value for name, value in self._module.state_dict().items() if isinstance(value, torch.Tensor)}
        self._open_recording().checkpoint(step, tensors)

    def close(self, finished: bool = True) -> None:
        """Ends the run, and writes its summary and its report."""
        if self._recording is None:
            return
        self._write_row()
        recording, self._recording = self._recording, None
        recording.close(finished)
        self._run.report()
        logged = {name for row in self._run.metrics for name in row} - {"step", "seconds"}
        for metric in (watch["metric"] for watch in self._run.config["drops"]):
            if logged and metric not in logged:
                warn(f"{metric} is watched for drops, but was never logged; watch= takes {', '.join(sorted(logged))}")

    def _open_recording(self) -> _core.Recording:
        if self._recording is None:
            raise Error(f"the recorder of {self._run.folder} is closed")
        return self._recording

    def _write_row(self) -> None:
        if not self._is_written:
            self._is_written = True
            self._open_recording().write_row(self._row)
