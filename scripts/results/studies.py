"""Trains the shipped configs with the command, and reads the studies that it writes."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]

Row = dict[str, Any]


def read_rows(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def checkpoint_steps(run: Path) -> list[int]:
    return sorted(int(folder.name) for folder in (run / "checkpoints").iterdir())


def machine_of(run: Path) -> str:
    record = json.loads((run / "run.json").read_text())
    return f"{record['hardware']} in {record['stretches'][-1]['config']['precision']}"


@dataclass(frozen=True)
class Cell:
    """One setting of a study, with a run for each seed."""

    folder: Path
    summary: Row  # its entry in summary.json
    runs: list[Row]  # its rows of runs.jsonl

    def curve(self, run: Row) -> list[Row]:
        return read_rows(self.folder / run["run"] / "metrics.jsonl")

    def curves(self) -> list[list[Row]]:
        return [self.curve(run) for run in self.runs]

    def config(self) -> Row:
        config: Row = json.loads((self.folder / self.runs[0]["run"] / "config.json").read_text())
        return config

    def machines(self) -> set[str]:
        return {machine_of(self.folder / run["run"]) for run in self.runs}


def read_study(folder: Path) -> list[Cell]:
    runs = read_rows(folder / "runs.jsonl")
    cells = json.loads((folder / "summary.json").read_text())["cells"]
    return [Cell(folder, cell, [run for run in runs if run["cell"] == index]) for index, cell in enumerate(cells)]


@dataclass(frozen=True)
class Workspace:
    command: Path
    runs: Path  # the commands' working directory
    figures: Path
    overrides: list[str]

    def call(self, *words: object) -> None:
        subprocess.run([self.command, *map(str, words)], cwd=self.runs, check=True)

    def answer(self, *words: object) -> Any:
        """What the command prints under --json."""
        done = subprocess.run(
            [self.command, *map(str, words), "--json"], cwd=self.runs, check=True, stdout=subprocess.PIPE
        )
        return json.loads(done.stdout)

    def settings(self, *changes: str) -> list[str]:
        return [f"--set={change}" for change in [*changes, *self.overrides]]

    def train_donor(self, config: str, *changes: str) -> None:
        """Trains into runs/NAME, where the shipped sweeps look for the weights that they borrow."""
        self.call("train", ROOT / f"configs/{config}.json", "--resume", *self.settings("threads=1", *changes))

    def sweep(self, config: str, *changes: str, seeds: str = "", name: str = "") -> list[Cell]:
        """`name` gives the study a folder of its own, for a config that is swept with different changes."""
        folder = self.runs / (name or config)
        chosen = ["--seeds", seeds] if seeds else []
        self.call("sweep", ROOT / f"configs/{config}.json", "--out", folder, *chosen, *self.settings(*changes))
        return read_study(folder)
