"""Makes the figure and the table of docs/plateau.md from studies with `train.measure`. It needs matplotlib."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import pyplot
from numpy.typing import NDArray

SIGNALS = ["attention_progress", "induction", "repetition", "collapse", "weight_norm", "gradient_signal"]
TIMES = np.linspace(0.1, 1.5, 57)  # in units of each run's own drop step
EARLY, LATE = 12, 28  # the places of 0.4 and 0.8


def lines_of(file: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in file.read_text().splitlines()]


def aligned(study: Path) -> dict[str, NDArray[np.float64]]:
    """[run, time] for the watched curve and each signal, of the runs that go on to the last of TIMES."""
    curves: dict[str, list[NDArray[np.float64]]] = {}
    for run in lines_of(study / "runs.jsonl"):
        if not run["drop_step"] or TIMES[-1] * run["drop_step"] > run["steps"]:
            continue
        rows = lines_of(study / run["run"] / "metrics.jsonl")
        for name in [run["metric"], *(signal for signal in SIGNALS if signal in rows[0])]:
            values = np.interp(TIMES * run["drop_step"], [row["step"] for row in rows], [row[name] for row in rows])
            curves.setdefault(name, []).append(values)
    return {name: np.array(values) for name, values in curves.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", type=Path)
    parser.add_argument("--out", default="plateau.svg")
    options = parser.parse_args()
    pyplot.rcParams.update(
        {"svg.fonttype": "none", "font.size": 8, "axes.spines.top": False, "axes.spines.right": False}
    )
    figure, axes = pyplot.subplots(1 + len(SIGNALS), len(options.studies), figsize=(10, 9), sharex=True, squeeze=False)
    for panel in axes.flat:
        panel.set_visible(False)
    for column, study in enumerate(options.studies):
        for name, values in aligned(study).items():
            panel = axes[SIGNALS.index(name) + 1 if name in SIGNALS else 0, column]
            low, middle, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
            panel.fill_between(TIMES, low, high, alpha=0.25, linewidth=0)
            panel.plot(TIMES, middle)
            panel.axvline(1, color="orange", linewidth=1)
            panel.set(visible=True, ylabel=name.replace("_", " "), title="" if name in SIGNALS else study.name)
            panel.tick_params(labelbottom=True)
            rose = int((values[:, LATE] > values[:, EARLY]).sum())
            levels = " → ".join(f"{middle[place]:.3g}" for place in (EARLY, LATE, -1))
            print(f"| {study.name} | {name} | {levels} | {rose} of {len(values)} |")
    figure.supxlabel("step, in units of each run's drop step")
    figure.tight_layout()
    figure.savefig(options.out, metadata={"Date": None})


if __name__ == "__main__":
    main()
