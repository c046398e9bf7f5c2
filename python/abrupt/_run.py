"""Run folders and study folders, for reading."""

import json
import os
from pathlib import Path
from typing import Any

import torch

from abrupt import _core
from abrupt._calls import default_types
from abrupt._errors import InputError
from abrupt._figure import RunFigure
from abrupt._figure_run import analysis_panels, curve_panels
from abrupt._given import attachment
from abrupt._model import Model
from abrupt._page import Page
from abrupt._tasks import Batch, Task
from abrupt._text import run_tokenizer
from abrupt._values import PathLike, Row


def read_table(file: Path) -> list[Row]:
    return [json.loads(line) for line in file.read_bytes().splitlines() if line.strip()]


class Run:
    """A run folder. Each attribute reads the files anew, so it can follow a run that is still training."""

    def __init__(
        self, folder: PathLike, *, module: torch.nn.Module | None = None, data: Batch | Task | None = None
    ) -> None:
        """Given the `module` that it was recorded from and some `data`, a recorded run has models and analyses too."""
        _core.Run(folder)  # which refuses any other folder
        self.folder = Path(os.path.abspath(folder))
        if (module is None) != (data is None):
            raise InputError("a recorded run takes its module and its data together")
        self._attach = None if module is None or data is None else attachment(self.folder, module, data)
        os.fspath(self)  # which refuses a module for any but a recorded run

    @property
    def _stored(self) -> _core.Run:
        return _core.Run(self)  # anew, with the types that have been registered since

    def __fspath__(self) -> str:
        if self._attach:  # every call opens a run by its path, and another Run may have given that folder other data
            self._attach()
        return str(self.folder)

    def __repr__(self) -> str:
        return f"abrupt.Run({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    @property
    def config(self) -> Row:
        return self._stored.config()

    @property
    def record(self) -> Row:
        """run.json: the versions, the device and the kernels that ran."""
        return self._stored.record()

    @property
    def summary(self) -> Row:
        return self._stored.summary()

    @property
    def status(self) -> str:
        """`running`, `finished`, `interrupted` or `diverged`."""
        return str(self.summary["status"])

    @property
    def metrics(self) -> list[Row]:
        return self._stored.metrics()

    @property
    def floors(self) -> list[Row]:
        """What simple strategies score."""
        return self._stored.floors()

    @property
    def drops(self) -> list[Row]:
        return self._stored.drops()

    @property
    def main_drop(self) -> Row | None:
        """The drop that analyses, `zoom` and studies go by."""
        return self._stored.main_drop()

    @property
    def checkpoints(self) -> list[int]:
        return self._stored.checkpoints()

    def checkpoint_before(self, step: int) -> int:
        """The last checkpoint at or before `step`, else the first."""
        return self._stored.checkpoint_before(step)

    def checkpoint_after(self, step: int) -> int:
        """The first checkpoint at or after `step`, else the last."""
        return self._stored.checkpoint_after(step)

    def _step_or_last(self, step: int | None) -> int:
        return self._stored.last_checkpoint() if step is None else step

    def model_at(
        self, step: int | None = None, device: str | torch.device | None = None, *, bare: bool = False
    ) -> Model:
        """The model of a checkpoint, by default the last one, on the device that the run trained on.

        The interventions that it was trained under act in every call, unless `bare` asks for its weights alone.
        """
        step = self._step_or_last(step)
        with default_types():
            model = self._stored.model_at(step, None if device is None else str(device))
        configs = [segment["config"] for segment in self.record["stretches"] if segment["from_step"] < max(step, 1)]
        config = (configs[-1] if configs else self.config).get("model", {})
        return Model(model.bare() if bare else model, config, lambda: self.tokenizer, step)

    def weights_at(self, step: int | None = None) -> dict[str, torch.Tensor]:
        """A checkpoint's tensors, on the CPU. Those of a recorded run are its module's `state_dict`."""
        return self._stored.weights_at(self._step_or_last(step))

    def held_out(self, split: str = "held_out") -> Batch:
        """The examples on which a split's metrics are taken."""
        with default_types():
            return Batch(**self._stored.data(split))

    def batch_at(self, step: int) -> Batch:
        """The batch that took the weights from `step` to the next."""
        with default_types():
            return Batch(**self._stored.batch_at(step))

    @property
    def tokenizer(self) -> Any:
        """The `tokenizers.Tokenizer` that came with an imported model."""
        return run_tokenizer(self.folder)

    @property
    def findings(self) -> list[str]:
        """What the tables of `analyze` and the study of `explain` bear out, in sentences."""
        files = [self.folder / "analysis" / name for name in ("findings.json", "explanation.json")]
        by_analysis, explanation = (json.loads(file.read_bytes()) if file.exists() else {} for file in files)
        ordered = sorted(by_analysis, key=lambda name: (name != "drop", name))
        return [*(one for name in ordered for one in by_analysis[name]["sentences"]), *explanation.get("findings", ())]

    def _table_file(self, analysis: str) -> Path:
        tables = {file.stem: file for file in sorted(self.folder.glob("analysis/*.jsonl"))}
        if analysis not in tables:
            has = ", ".join(tables) or "none"
            raise InputError(f"{self.folder} has no table {analysis}; it has {has}, and abrupt.analyze adds them")
        return tables[analysis]

    def table(self, analysis: str) -> list[Row]:
        """The rows that an analysis has stored."""
        return read_table(self._table_file(analysis))

    def report(self) -> Page:
        """Writes report.html anew."""
        return Page(_core.report_runs([self.folder], None))

    def figure(self, analysis: str | None = None, *, step: int | None = None, group: str | None = None) -> RunFigure:
        """The figures of one analysis, or the watched curves, to `save` or to show in a notebook.

        `step` is the checkpoint of the panels that show only one. `group` chooses the positions: "all", or a
        group of the task, by default that of the watched curve.
        """
        if analysis is not None:
            self._table_file(analysis)
        is_default = step is None and group is None
        if analysis is None or analysis == "floors":
            if not is_default:
                raise InputError("step and group choose among the rows of an analysis, not of the watched curves")
            return RunFigure(lambda: curve_panels(self), self.report, "curves", shows_report=True)
        if is_default:
            return RunFigure(lambda: analysis_panels(self, analysis), self.report, analysis, shows_report=True)
        panels = analysis_panels(self, analysis, step, group)
        return RunFigure(lambda: panels, self.report, analysis, shows_report=False)


class Study:
    """The folder of a sweep. `study[name]` is the run of that name."""

    def __init__(self, folder: PathLike) -> None:
        if not _core.holds_study(folder):
            raise InputError(f"{os.fspath(folder)} is not the folder of a sweep")
        self.folder = Path(os.path.abspath(folder))

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"abrupt.Study({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def __getitem__(self, name: str) -> Run:
        return Run(self.folder / name)

    @property
    def runs(self) -> list[Row]:
        """A row a run, whose `run` is its name."""
        return list(_core.read_study(self.folder)["runs"])

    @property
    def summary(self) -> Row:
        """The statistics over seeds, for each cell."""
        return dict(_core.read_study(self.folder)["summary"])

    def report(self) -> Page:
        """Writes report.html anew."""
        return Page(_core.report_studies([self.folder], None))
