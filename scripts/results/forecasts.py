"""The generated parts of docs/plateau.md that score `abrupt forecast`, beside baselines and a bound."""

import json
import math
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from os import sched_getaffinity
from pathlib import Path
from statistics import mean, median, stdev, variance

from plateau import FORECAST_CONFIGS, column_name, forecast_study
from studies import Row, Workspace, checkpoint_steps, read_study
from tables import paragraphs, provenance, table

Column = dict[str, object]  # a task's cells, by the name of their row

FIRST_DESIGN_SEED = 100  # the forecast was designed on the seeds from here on, and is scored on the others
FORECAST_TIME = 0.6  # in units of the design seeds' median drop step
PARENTS, FORKS = 3, 5


def drop_or_infinity(run: Row) -> float:
    return run["drop_step"] or math.inf


def drop_or_last_step(run: Row) -> int:
    """A spread of these is a lower bound."""
    return int(run["drop_step"] or run["steps"])


def covers(forecast: Row, run: Row) -> bool:
    """Whether the interval holds the run's drop. One that never dropped is held only by an interval with no end."""
    return bool(forecast["low"] <= drop_or_infinity(run) <= (forecast["high"] or math.inf))


class Scoring:
    def __init__(self, workspace: Workspace, task: str) -> None:
        self.workspace, self.cell = workspace, forecast_study(workspace, task)
        self.forks = workspace.runs / "forks" / task
        designed_on = [drop_or_infinity(run) for run in self.cell.runs if run["seed"] >= FIRST_DESIGN_SEED]
        self.step = round(FORECAST_TIME * median(designed_on))
        self.scored = [run for run in self.cell.runs if run["seed"] < FIRST_DESIGN_SEED]

    def waiting(self, runs: list[Row]) -> list[Row]:
        return [run for run in runs if drop_or_infinity(run) > self.step]

    def stopped(self, run: Row, step: int) -> Path:
        """A copy of the run that has nothing after `step`."""
        source, copy, end = self.cell.folder / run["run"], self.forks / f"{run['seed']}-{step}", max(step, 1)
        last = max(checkpoint for checkpoint in checkpoint_steps(source) if checkpoint < end)
        self.workspace.answer("fork", source, "--step", last, "--out", copy, "--resume", f"--set=train.steps={end}")
        return copy

    def forked_drops(self, run: Row, step: int) -> list[int]:
        stopped = self.stopped(run, step)
        study, sweep = stopped.with_suffix(".forks"), stopped.with_suffix(".json")
        sweep.write_text(json.dumps({"base": {"run": str(stopped), "step": step}}))
        changes = [f"--set=train.steps={run['steps']}", "--set=train.measure=[]", "--set=train.checkpoint_every=1e6"]
        self.workspace.call("sweep", sweep, "--out", study, "--seeds", f"1000-{999 + FORKS}", *changes)
        [forks] = read_study(study)
        return [drop_or_last_step(fork) for fork in forks.runs]

    def spread(self) -> Column:
        column: Column = {"among seeds": f"{stdev(map(drop_or_last_step, self.scored)):.0f}"}
        times = {"at step 0": 0, "half-way to the forecast": self.step // 2, "at the forecast": self.step}
        for name, step in times.items():
            variances = [variance(self.forked_drops(run, step)) for run in self.waiting(self.scored)[:PARENTS]]
            column[f"among forks {name}"] = f"{math.sqrt(mean(variances)):.0f}"
        return column

    def forecasts(self, run: Row) -> dict[str, Row]:
        forecast = ["forecast", self.stopped(run, self.step), "--study", self.cell.folder]
        simple = [word for metric in sorted({run["metric"], "loss", "weight_norm"}) for word in ("--metric", metric)]
        whole = self.workspace.answer(*forecast)
        return {
            "**the forecast**": whole,
            "without looking ahead": self.workspace.answer(*forecast, "--no-look-ahead"),
            "from the loss and weight norm alone": self.workspace.answer(*forecast, "--no-look-ahead", *simple),
            "the median of the seeds still waiting": {"step": whole["median_of_others"]},
        }

    def errors(self) -> Column:
        waiting = self.waiting(self.scored)
        with ThreadPoolExecutor(len(sched_getaffinity(0))) as pool:
            made = list(zip(pool.map(self.forecasts, waiting), waiting, strict=True))
        timed = [(found, run) for found, run in made if run["drop_step"] and all(one["step"] for one in found.values())]
        column: Column = {
            "made at step": self.step,
            "seeds in the error, and in the share": f"{len(timed)}, {len(made)}",
        }
        for method, first in made[0][0].items():
            errors = [abs(found[method]["step"] - run["drop_step"]) for found, run in timed]
            covered = f", {mean(covers(found[method], run) for found, run in made):.0%}" if "low" in first else ""
            column[method] = f"{mean(errors):.0f} ± {stdev(errors) / math.sqrt(len(errors)):.0f}{covered}"
        return column

    def half_censored(self) -> Column:
        """Forecasts every seed from the others, whose rows are cut off where half of the study has dropped."""
        study, waiting = self.cell.folder, self.waiting(self.cell.runs)
        end = median(map(drop_or_infinity, self.cell.runs))
        with tempfile.TemporaryDirectory() as scratch:
            cut = shutil.copytree(study, Path(scratch) / "cut", ignore=shutil.ignore_patterns("checkpoints"))
            for file in cut.glob("*/metrics.jsonl"):
                lines = file.read_text().splitlines(keepends=True)
                file.write_text("".join(line for line in lines if json.loads(line)["step"] <= end))
            options = ["--study", cut, "--step", self.step, "--no-look-ahead"]
            made = [self.workspace.answer("forecast", study / run["run"], *options) for run in waiting]
        covered = sum(map(covers, made, waiting))
        return {
            "cut at step": f"{end:.0f}",
            "precedents without a drop": f"{made[0]['not_dropped']} of {made[0]['runs']}",
            "seeds within the 80% interval": f"{covered} of {len(made)}, {covered / len(made):.0%}",
        }


def table_by_task(workspace: Workspace, corner: str, measure: Callable[[Scoring], Column]) -> str:
    scorings = [Scoring(workspace, task) for task in FORECAST_CONFIGS]
    columns = [measure(scoring) for scoring in scorings]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    return paragraphs(
        table([corner, *map(column_name, FORECAST_CONFIGS)], rows),
        provenance([scoring.cell for scoring in scorings], "All runs"),
    )


def drop_spread(workspace: Workspace) -> str:
    return table_by_task(workspace, "deviation of the drop's step", Scoring.spread)


def forecast_errors(workspace: Workspace) -> str:
    return table_by_task(workspace, "", Scoring.errors)


def censored_forecasts(workspace: Workspace) -> str:
    return table_by_task(workspace, "", Scoring.half_censored)


SECTIONS = [drop_spread, forecast_errors, censored_forecasts]
