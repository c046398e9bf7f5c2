"""Draws the README's picture from a study of `abrupt explain`: the control, and the seeds given a previous-token head.

Example: python scripts/results/explained_drop.py runs/why docs/explained.svg
"""

import argparse
import json
from pathlib import Path

from figures import save
from matplotlib.figure import Figure
from studies import Row, read_rows

CONTROL_COLOR, HELPED_COLOR = "#57606a", "#c2410c"


def previous_token_part(explanation: Row) -> Row:
    for part in explanation["parts"]:
        if part["kind"] == "pattern" and part["layer"] == 0 and "previous-token" in part["name"]:
            found: Row = part
            return found
    raise SystemExit("the study hands over no attention of a previous-token head in layer 0")


def outcome(group: Row) -> str:
    if group["learned_step"] is None:
        return f"{group['learned']} of {group['runs']} seeds learn"
    return f"the median of {group['runs']} seeds learns at step {group['learned_step']:,.0f}"


def draw(study: Path) -> Figure:
    explanation = json.loads((study / "explanation.json").read_text())
    runs = read_rows(study / "runs.jsonl")
    metric, part = explanation["metric"], previous_token_part(explanation)
    groups = [
        ("control", "With no help", explanation["control"], CONTROL_COLOR),
        (part["case"], "Handed the attention of a previous-token head", part, HELPED_COLOR),
    ]

    figure = Figure(figsize=(7.6, 3.0), layout="constrained")
    axes = figure.subplots()
    for place, (case, label, group, color) in enumerate(groups):
        for run in (run for run in runs if run["case"] == case):
            rows = read_rows(study / run["run"] / "metrics.jsonl")
            axes.plot([row["step"] for row in rows], [row[metric] for row in rows], color=color, lw=1.1, alpha=0.85)
        text = f"{label}: {outcome(group)}"
        axes.text(0.07, 0.95 - 0.09 * place, text, color=color, transform=axes.transAxes, va="top")

    axes.axhline(explanation["level"], color="black", lw=0.7, ls=":", zorder=0)
    axes.text(1.01, explanation["level"], "counts as\nlearned", transform=axes.get_yaxis_transform(), va="center")
    axes.set_xlabel("training step (one line for each seed, stopped once it has learned)")
    axes.set_ylabel(f"held-out {metric}")
    axes.set_xlim(left=0)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path, help="the --out folder of `abrupt explain`")
    parser.add_argument("out", type=Path, help="the SVG file to write")
    arguments = parser.parse_args()
    save(draw(arguments.study), arguments.out)


if __name__ == "__main__":
    main()
