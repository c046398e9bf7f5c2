"""Scores `abrupt forecast` on seeds 0 to 29 of a study of configs/forecast, beside two baselines and a bound."""

import argparse
import json
import math
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from os import sched_getaffinity
from pathlib import Path
from statistics import mean, median, stdev, variance
from typing import Any

from train_step import COMMAND, print_table, table_row

Row = dict[str, Any]


class Scoring:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.command, self.study, self.scratch = options.command, options.study, scratch
        runs = [json.loads(line) for line in (self.study / "runs.jsonl").read_text().splitlines()]
        designed_on = [run["drop_step"] or math.inf for run in runs if run["seed"] >= 100]
        self.step = round(0.6 * median(designed_on))
        self.scored = [run for run in runs if (run["seed"] >= 100) == options.design]

    def abrupt(self, *arguments: object) -> Any:
        done = subprocess.run([self.command, *map(str, arguments), "--json"], capture_output=True, check=True)
        return json.loads(done.stdout)

    def stopped(self, run: Row, step: int) -> Path:
        """A copy of the run that has nothing after `step`."""
        source, copy = self.study / run["run"], self.scratch / f"{run['seed']}-{step}"
        last = max(int(found.name) for found in (source / "checkpoints").iterdir() if int(found.name) < max(step, 1))
        if not copy.exists():
            self.abrupt("fork", source, "--step", last, "--out", copy, "--set", f"train.steps={max(step, 1)}")
        return copy

    def forecasts(self, run: Row) -> dict[str, Row]:
        forecast = ["forecast", self.stopped(run, self.step), "--study", self.study]
        simple = [word for metric in {run["metric"], "loss", "weight_norm"} for word in ("--metric", metric)]
        whole = self.abrupt(*forecast)
        return {
            "the forecast": whole,
            "without looking ahead": self.abrupt(*forecast, "--no-look-ahead"),
            "loss and weight norm alone": self.abrupt(*forecast, "--no-look-ahead", *simple),
            "median of the others": {"step": whole["median_of_others"] or whole["step"]},
        }

    def score(self) -> None:
        waiting = [run for run in self.scored if (run["drop_step"] or 0) > self.step]
        with ThreadPoolExecutor(len(sched_getaffinity(0))) as pool:
            made = list(zip(pool.map(self.forecasts, waiting), (run["drop_step"] for run in waiting), strict=True))
        never = sum(run["drop_step"] is None for run in self.scored)
        print(
            f"At step {self.step}, {len(made)} of {len(self.scored)} seeds had yet to drop and did; {never} never did."
        )
        rows = []
        for name, first in made[0][0].items():
            errors = [abs(found[name]["step"] - drop) for found, drop in made]
            covered = "low" in first and mean(found[name]["low"] <= drop <= found[name]["high"] for found, drop in made)
            error = f"{mean(errors):.0f} ± {stdev(errors) / len(errors) ** 0.5:.0f}"
            rows.append(table_row(name, error, f"{covered:.0%}" if "low" in first else ""))
        print_table(["", "mean absolute error", "within the 80% interval"], rows)
        print("\nIt weighed most:", ", ".join(made[0][0]["the forecast"]["signals"]))

    def forked_drops(self, run: Row, step: int, forks: int) -> list[int]:
        """A fork that never drops counts as dropping at its last step."""
        file = self.scratch / f"forks-{run['seed']}-{step}.json"
        file.write_text(json.dumps({"base": {"run": str(self.stopped(run, step)), "step": step}}))
        changes = [f"--set=train.steps={run['steps']}", "--set=train.measure=[]", "--set=train.checkpoint_every=1e6"]
        self.abrupt("sweep", file, "--out", file.with_suffix(""), "--seeds", f"1000-{999 + forks}", *changes)
        rows = (file.with_suffix("") / "runs.jsonl").read_text().splitlines()
        return [json.loads(row)["drop_step"] or run["steps"] for row in rows]

    def bound(self, parents: int, forks: int) -> None:
        spread = stdev(run["drop_step"] or run["steps"] for run in self.scored)
        waiting = [run for run in self.scored if (run["drop_step"] or math.inf) > self.step][:parents]
        rows = []
        for step in (0, self.step // 2, self.step):
            left = mean(variance(self.forked_drops(run, step, forks)) for run in waiting)
            rows.append(table_row(step, f"{left**0.5:.0f}", f"{1 - left / spread**2:.0%}"))
        print(f"\nOver seeds, the drop's step has a deviation of {spread:.0f}.")
        print_table(["forked at step", "deviation among forks", "variance already fixed"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=lambda name: Path(name).resolve())
    parser.add_argument("--command", default=COMMAND)
    parser.add_argument("--design", action="store_true", help="score the seeds from 100 on instead")
    parser.add_argument("--parents", type=int, default=3, help="how many runs to fork for the bound; 0 skips it")
    parser.add_argument("--forks", type=int, default=5, help="of each parent at each step")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        scoring = Scoring(options, Path(scratch))
        scoring.score()
        if options.parents:
            scoring.bound(options.parents, options.forks)


if __name__ == "__main__":
    main()
