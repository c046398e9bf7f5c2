"""The generated parts of docs/explain-results.md, and the README's picture."""

import json
import math
from pathlib import Path

from figures import save
from matplotlib.figure import Figure
from studies import Cell, Row, Workspace, read_rows, read_study
from tables import final, median_with_interval, paragraphs, provenance, table

CONTROL_COLOR, HELPED_COLOR = "#57606a", "#c2410c"
HANDED_OVER = {
    "nothing": "nothing",
    "positions": "the position embeddings",
    "rows_and_columns": "attention to rows and columns, as a `bias` on two heads of each layer",
    "products": "the products: token embeddings, values, outputs, MLPs and readout",
    "untrained_positions": "the position embeddings, frozen as they were before training",
    "untrained_products": "the products, frozen as they were before training",
}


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


def explained_figure(study: Path) -> Figure:
    """The control of a study of `abrupt explain`, and the seeds given a previous-token head."""
    explanation = json.loads((study / "explanation.json").read_text())
    cells = {cell.summary["case"]: cell for cell in read_study(study)}
    metric, part = explanation["metric"], previous_token_part(explanation)
    groups = [
        ("control", "With no help", explanation["control"], CONTROL_COLOR),
        (part["case"], "Handed the attention of a previous-token head", part, HELPED_COLOR),
    ]

    figure = Figure(figsize=(7.6, 3.0), layout="constrained")
    axes = figure.subplots()
    for place, (case, label, group, color) in enumerate(groups):
        for rows in cells[case].curves():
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


def learned_step(group: Row) -> str:
    return median_with_interval({**group, "median": group["learned_step"]})


def induction(workspace: Workspace) -> str:
    [explained] = workspace.sweep("cpu/markov_chain", seeds="0,10,20,30,40")
    rows, cells = [], [explained]
    for run in explained.runs:
        study = workspace.runs / "explained" / run["run"]
        explanation = workspace.answer("explain", explained.folder / run["run"], "--out", study)
        head = previous_token_part(explanation)
        [positions] = (part for part in explanation["parts"] if part["name"] == "the position embeddings")
        steps = map(learned_step, [explanation["control"], head, positions])
        rows.append([run["seed"], f"{run['drop_step']:,}", *steps, f"{head['p']:.1g}"])
        cells += read_study(study)
    save(explained_figure(workspace.runs / "explained/seed=0"), workspace.figures.parent / "explained.svg")
    given = ["nothing handed over", "the previous-token head's attention", "the position embeddings"]
    header = ["explained seed", "its own drop", *given, "the attention's corrected p"]
    return paragraphs(table(header, rows), provenance(cells, "All runs"))


def handed_over(workspace: Workspace) -> str:
    workspace.train_donor("cpu/scaled", "precision=fp32")
    cells = workspace.sweep("cpu/handed_over", "precision=fp32")

    def row(cell: Cell) -> list[str]:
        p = "" if cell.summary["p"] is None else f"{cell.summary['p']:.2g}"
        step = median_with_interval(cell.summary["learned_step"])
        return [HANDED_OVER[cell.summary["case"]], step, p, final(cell, "loss_masked")]

    header = ["handed over", "learns at step", "p", "final loss on hidden entries"]
    return paragraphs(table(header, map(row, cells)), provenance(cells))


def grokking(workspace: Workspace) -> str:
    [cell] = workspace.sweep("cpu/modular_addition", "train.checkpoint_every=50", seeds="0-4")
    workspace.call("analyze", cell.folder, "fourier", "--steps", "all")
    chance = math.log(cell.config()["task"]["modulus"])

    def seed_row(run: Row) -> list[str]:
        rows = [
            row for row in read_rows(cell.folder / run["run"] / "analysis/fourier.jsonl") if row["scope"] == "model"
        ]
        circuit = next((f"{row['step']:,}" for row in rows if row["restricted_loss"] < chance / 2), "–")
        generalizes = next((f"{row['step']:,}" for row in rows if row["accuracy"] > 0.5), "–")
        return [str(run["seed"]), circuit, generalizes, f"{rows[-1]['accuracy']:.0%}"]

    header = ["seed", "the restricted loss is under half of chance at step", "the held-out accuracy passes 50% at step"]
    return paragraphs(table([*header, "final accuracy"], map(seed_row, cell.runs)), provenance([cell]))


SECTIONS = [induction, handed_over, grokking]
