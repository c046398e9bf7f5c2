"""The generated parts of docs/plateau.md that show what moves before the loss."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from figures import markdown_image
from matplotlib.figure import Figure
from numpy.typing import NDArray
from studies import Cell, Row, Workspace, checkpoint_steps, read_rows
from tables import drop_columns, paragraphs, provenance, table

Curves = dict[str, NDArray[np.float64]]  # [run, time] by signal

FORECAST_CONFIGS = {
    "demo": "forecast/quick",
    "markov_chain": "forecast/markov_chain",
    "sparse_parity": "forecast/sparse_parity",
}
OTHER_TASKS = ["modular_addition", "linear_regression"]
WATCHED = "watched_curve"
SIGNALS = [WATCHED, "attention_progress", "induction", "repetition", "collapse", "weight_norm", "gradient_signal"]
# Times are in units of each run's own drop step.
EARLY, LATE, AFTER = 0.4, 0.8, 1.5
TIMES = np.linspace(0.1, AFTER, 57)
TOP = {"top": "the Hessian's top eigenvalue"}
LANDSCAPE = [  # a task, an analysis, and the names of the columns that are shown of it
    ("markov_chain", "curvature", TOP | {"trace": "its trace", "sharpness": "Adam's sharpness"}),
    ("markov_chain", "learning_coefficient", {"learning_coefficient": "the learning coefficient"}),
    ("sparse_parity", "curvature", TOP),
]


def column_name(task: str) -> str:
    return task if task == "demo" else f"`{task}`"


def forecast_study(workspace: Workspace, task: str) -> Cell:
    [cell] = workspace.sweep(FORECAST_CONFIGS[task], "precision=fp32")
    return cell


def measured_studies(workspace: Workspace) -> dict[str, Cell]:
    cells = {task: forecast_study(workspace, task) for task in FORECAST_CONFIGS}
    measure = 'train.measure=["signatures", "weight_norm", "gradient_noise"]'
    for task in OTHER_TASKS:
        [cells[task]] = workspace.sweep(f"cpu/{task}", measure, seeds="0-4", name=f"measured/{task}")
    return cells


def runs_past_their_drop(cell: Cell) -> list[Row]:
    return [run for run in cell.runs if run["drop_step"] and AFTER * run["drop_step"] <= run["steps"]]


def aligned(cell: Cell) -> Curves:
    curves: dict[str, list[NDArray[np.float64]]] = {}
    for run in runs_past_their_drop(cell):
        rows = cell.curve(run)
        steps = [row["step"] for row in rows]
        for signal in SIGNALS:
            metric = run["metric"] if signal == WATCHED else signal
            if metric in rows[0]:
                values = np.interp(TIMES * run["drop_step"], steps, [row[metric] for row in rows])
                curves.setdefault(signal, []).append(values)
    return {signal: np.array(values) for signal, values in curves.items()}


def signals_figure(tasks: Mapping[str, Curves]) -> Figure:
    figure = Figure(figsize=(11, 10), layout="constrained")
    grid = figure.add_gridspec(len(SIGNALS), len(tasks))
    for column, (task, curves) in enumerate(tasks.items()):
        for signal, values in curves.items():
            axes = figure.add_subplot(grid[SIGNALS.index(signal), column])
            low, middle, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
            axes.fill_between(TIMES, low, high, alpha=0.25, linewidth=0)
            axes.plot(TIMES, middle)
            axes.axvline(1, color="orange", linewidth=1)
            axes.set(ylabel=signal.replace("_", " "), title=task if signal == WATCHED else "")
            axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("step, in units of each run's drop step")
    return figure


def rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:z.2f}"


def levels_and_rises(values: NDArray[np.float64]) -> str:
    early, late, after = (values[:, np.abs(TIMES - time).argmin()] for time in (EARLY, LATE, AFTER))
    return f"{', '.join(rounded(float(np.median(level))) for level in (early, late, after))} ({(late > early).sum()})"


def signals(workspace: Workspace) -> str:
    cells = measured_studies(workspace)
    tasks = {task: aligned(cell) for task, cell in cells.items()}
    dropped, steps = zip(*map(drop_columns, cells.values()), strict=True)
    rows: list[Sequence[object]] = [
        ["seeds that drop", *dropped],
        ["at step", *steps],
        ["seeds in the rows below", *(len(curves[WATCHED]) for curves in tasks.values())],
    ]
    for signal in SIGNALS:
        levels = (levels_and_rises(curves[signal]) if signal in curves else "" for curves in tasks.values())
        rows.append([signal.replace("_", " "), *levels])
    description = "Seven signals on five tasks, against the step in units of each run's drop step"
    return paragraphs(
        markdown_image(signals_figure(tasks), workspace.figures / "plateau.svg", description),
        table(["", *map(column_name, tasks)], rows),
        provenance(list(cells.values()), "All runs"),
    )


def around_drop(workspace: Workspace, cell: Cell, run: Row, analysis: str, keys: Collection[str]) -> list[list[float]]:
    """[key, time]: the whole model's values at the checkpoints nearest to EARLY, LATE and AFTER."""
    folder = cell.folder / run["run"]
    stored = checkpoint_steps(folder)
    steps = [min(stored, key=lambda step: abs(step - time * run["drop_step"])) for time in (EARLY, LATE, AFTER)]
    workspace.call("analyze", folder, analysis, "--steps", ",".join(map(str, steps)))
    rows = [row for row in read_rows(folder / f"analysis/{analysis}.jsonl") if row.get("component", "all") == "all"]
    values = {(key, row["step"]): row[key] for row in rows for key in keys if key in row}
    return [[values[key, step] for step in steps] for key in keys]


def landscape(workspace: Workspace) -> str:
    cells = {task: forecast_study(workspace, task) for task in ("markov_chain", "sparse_parity")}
    chosen = {task: sorted(runs_past_their_drop(cell), key=lambda run: run["seed"])[:3] for task, cell in cells.items()}
    rows = []
    for task, analysis, names in LANDSCAPE:
        values = np.array([around_drop(workspace, cells[task], run, analysis, names) for run in chosen[task]])
        for name, lows, highs in zip(names.values(), values.min(axis=0), values.max(axis=0), strict=True):
            ranges = (f"{rounded(low)} to {rounded(high)}" for low, high in zip(lows, highs, strict=True))
            rows.append([column_name(task), name, *ranges])
    seeds = " and ".join(
        f"{', '.join(str(run['seed']) for run in runs)} of {column_name(task)}" for task, runs in chosen.items()
    )
    return paragraphs(
        table(["task", "", "early on the plateau", "late on it", "after the drop"], rows),
        provenance(list(cells.values()), f"Seeds {seeds}"),
    )


SECTIONS = [signals, landscape]
