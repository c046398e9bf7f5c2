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


def machine_of(run: Path) -> str:
    record = json.loads((run / "run.json").read_text())
    return f"{record['hardware']} in {record['stretches'][-1]['config']['precision']}"


@dataclass(frozen=True)
class Cell:
    """One setting of a study, with a run for each seed."""

    folder: Path
    summary: Row  # its entry in summary.json
    runs: list[Row]  # its rows of runs.jsonl

    def curves(self) -> list[list[Row]]:
        return [read_rows(self.folder / run["run"] / "metrics.jsonl") for run in self.runs]

    def config(self) -> Row:
        config: Row = json.loads((self.folder / self.runs[0]["run"] / "config.json").read_text())
        return config

    def machines(self) -> set[str]:
        return {machine_of(self.folder / run["run"]) for run in self.runs}


@dataclass(frozen=True)
class Workspace:
    command: Path
    runs: Path
    figures: Path
    overrides: list[str]

    def call(self, *words: object) -> None:
        subprocess.run([self.command, *map(str, words)], check=True)

    def settings(self, *changes: str) -> list[str]:
        return [f"--set={change}" for change in [*changes, *self.overrides]]

    def train(self, config: str) -> Path:
        folder = self.runs / Path(config).name
        self.call("train", ROOT / f"configs/{config}.json", "--out", folder, "--resume", *self.settings("threads=1"))
        return folder

    def sweep(self, config: str, *changes: str, seeds: str = "") -> list[Cell]:
        folder = self.runs / Path(config).name
        chosen = ["--seeds", seeds] if seeds else []
        self.call("sweep", ROOT / f"configs/{config}.json", "--out", folder, *chosen, *self.settings(*changes))
        runs = read_rows(folder / "runs.jsonl")
        cells = json.loads((folder / "summary.json").read_text())["cells"]
        return [Cell(folder, cell, [run for run in runs if run["cell"] == index]) for index, cell in enumerate(cells)]
