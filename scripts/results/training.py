"""The generated parts of docs/results.md. Each function trains what it needs, and returns Markdown."""

import gzip
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from figures import curves_figure, levels_figure, markdown_image
from studies import ROOT, Cell, Row, Workspace, read_rows
from tables import drop_columns, final, mean_with_deviation, paragraphs, provenance, table

HIDDEN_LOSS = "mean squared error on hidden entries"
DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")
DROP_HEADER = ["dropped", "at step"]
ABOVE_PLATEAU = 0.35  # the top of a figure's axis: the first steps' loss would squeeze the drop into a corner
PAPERS_ERROR = 0.004  # on all entries of 7 × 7 matrices of rank 2
OPTIMIZER_NAMES = {
    "sgd": "SGD",
    "adam": "Adam",
    "swan": "SWAN",
    "fast_swan": "SWAN, `diagonal`",
    "polar_swan": "SWAN, `polar_express`",
    "muon": "Muon",
    "sinkgd": "SinkGD",
}


def hidden_loss_figure(workspace: Workspace, name: str, cells: Mapping[str, Cell], description: str) -> str:
    figure = curves_figure({label: (cell, "loss_masked") for label, cell in cells.items()}, HIDDEN_LOSS, ABOVE_PLATEAU)
    return markdown_image(figure, workspace.figures / f"{name}.svg", f"The loss on hidden entries, {description}")


def drop_table(first_column: str, cells: Mapping[str, Cell]) -> str:
    rows = [[label, *drop_columns(cell), final(cell, "loss_masked")] for label, cell in cells.items()]
    return paragraphs(table([first_column, *DROP_HEADER, "final loss"], rows), provenance(list(cells.values())))


def optimizers(workspace: Workspace) -> str:
    cells = {OPTIMIZER_NAMES[cell.summary["case"]]: cell for cell in workspace.sweep("cpu/optimizers")}
    rows = [
        [name, cell.config()["optimizer"]["learning_rate"], *drop_columns(cell), final(cell, "loss_masked")]
        for name, cell in cells.items()
    ]
    return paragraphs(
        hidden_loss_figure(workspace, "optimizers", cells, "for each optimizer"),
        table(["optimizer", "learning rate", *DROP_HEADER, "final loss"], rows),
        provenance(list(cells.values())),
    )


def components(workspace: Workspace) -> str:
    workspace.train_donor("cpu/donor")
    study = workspace.sweep("cpu/components")
    cells = {cell.summary["case"].replace("_", " ").replace("mlp", "MLP"): cell for cell in study}
    figure = hidden_loss_figure(workspace, "components", cells, "for each trained component")
    return paragraphs(figure, drop_table("trained", cells))


def sizes(workspace: Workspace) -> str:
    depths, widths, one_head = (workspace.sweep(f"cpu/{name}") for name in ("depth", "width", "one_head"))

    def size(cell: Cell, key: str) -> int:
        return int(cell.config()["model"][key])

    by_size = {(size(c, "layers"), size(c, "width"), size(c, "heads")): c for c in [*depths, *widths, *one_head]}
    rows = [[*key, *drop_columns(cell), final(cell, "loss_masked")] for key, cell in by_size.items()]
    return paragraphs(
        hidden_loss_figure(workspace, "depth", {f"{size(c, 'layers')} layers": c for c in depths}, "by depth"),
        hidden_loss_figure(workspace, "width", {f"width {size(c, 'width')}": c for c in widths}, "by width"),
        table(["layers", "width", "heads", *DROP_HEADER, "final loss"], rows),
        provenance(list(by_size.values())),
    )


def three_seeds(workspace: Workspace, config: str) -> Cell:
    [cell] = workspace.sweep(f"cpu/{config}", seeds="0-2")
    return cell


def data(workspace: Workspace) -> str:
    rank_1, rank_2 = workspace.sweep("cpu/rank")
    cells = {
        "none": three_seeds(workspace, "base"),
        "5 × 5 of rank 1": rank_1,
        "5 × 5 of rank 2": rank_2,
        "normal factors": three_seeds(workspace, "normal"),
        "loss on hidden entries only": three_seeds(workspace, "masked_only"),
        "real numbers as input": three_seeds(workspace, "real_inputs"),
    }
    figure = hidden_loss_figure(workspace, "data", cells, "for each change of the data or the loss")
    return paragraphs(figure, drop_table("change", cells))


def mixed_sizes(workspace: Workspace) -> str:
    cell = three_seeds(workspace, "mixed_sizes")
    metrics = {f"{size} × {size}": f"{size}x{size}/loss_masked" for size in cell.config()["task"]["sizes"]}
    figure = curves_figure({label: (cell, metric) for label, metric in metrics.items()}, HIDDEN_LOSS, ABOVE_PLATEAU)

    def first_drop(drops: Sequence[Row], metric: str) -> str:
        return next((f"{drop['step']:,}" for drop in drops if drop["metric"] == metric), "–")

    rows = [
        [label, *(first_drop(run["drops"], m) for run in cell.runs), final(cell, m)] for label, m in metrics.items()
    ]
    return paragraphs(
        markdown_image(
            figure, workspace.figures / "mixed_sizes.svg", "The loss on hidden entries, for each of three mixed sizes"
        ),
        table(["size", *(f"seed {run['seed']} drops at" for run in cell.runs), "final loss"], rows),
        provenance([cell]),
    )


def sequences(workspace: Workspace) -> str:
    shown = {"moving_window_sum": "loss", "histogram": "loss", "causal_matrix_completion": "accuracy_observed"}
    cells = {task: three_seeds(workspace, task) for task in shown}
    figures = [
        markdown_image(
            curves_figure({task: (cells[task], metric)}, metric),
            workspace.figures / f"{task}.svg",
            f"The {metric} of {task}",
        )
        for task, metric in shown.items()
    ]
    metrics = ["loss", "decoded_accuracy", "exact_match"]
    rows = [[f"`{task}`", *drop_columns(cell), *(final(cell, m) for m in metrics)] for task, cell in cells.items()]
    header = ["task", *DROP_HEADER, "final loss", "tokens decoded right", "sequences decoded right"]
    return paragraphs(*figures, table(header, rows), provenance(list(cells.values())))


def seven_by_seven(workspace: Workspace) -> str:
    def floors(model: str) -> dict[str, Row]:
        run = workspace.runs / model
        shutil.rmtree(run, ignore_errors=True)  # the shipped weights may have changed
        settings = workspace.settings("task.seed=1", "train.eval_size=8192", "precision=fp32")
        config = ROOT / "configs/cpu/seven_by_seven.json"
        workspace.call("import", ROOT / "models" / model, "--config", config, "--out", run, *settings)
        workspace.call("analyze", run, "floors")
        return {row["method"]: row for row in read_rows(run / "analysis/floors.jsonl")}

    folders = {"unaided": "seven_by_seven", "guided": "seven_by_seven_guided"}
    unaided, guided = map(floors, folders.values())
    methods = {
        "[nuclear-norm minimization](baseline.md)": guided["nuclear_norm"],
        "[our model, unaided](../models/seven_by_seven/README.md)": unaided["model"],
        "[our model, guided](../models/seven_by_seven_guided/README.md)": guided["model"],
        "[the least possible](analysis.md#floors), an underestimate": guided["posterior_mean"],
    }
    rows = [
        [name, *(f"{row[metric]:.4f} ± {row[metric + '_se']:.4f}" for metric in ("loss", "loss_masked"))]
        for name, row in methods.items()
    ]
    levels = {
        "nuclear-norm minimization": guided["nuclear_norm"]["loss"],
        "the paper's model": PAPERS_ERROR,
        "the least possible": guided["posterior_mean"]["loss"],
    }
    curves = {name: read_rows(ROOT / "models" / folder / "curve.jsonl") for name, folder in folders.items()}
    figure = levels_figure(curves, levels)
    return paragraphs(
        table(["mean squared error", "all entries", "hidden entries"], rows),
        f"*The same {guided['model']['matrices']:,} fresh matrices for every row. Here ± is a standard error.*",
        markdown_image(
            figure, workspace.figures / "seven_by_seven.svg", "Both models' loss through training, beside three levels"
        ),
    )


def dictionary_text(workspace: Workspace) -> Path:
    if not DICTIONARY.exists():
        raise SystemExit(f"the language models train on {DICTIONARY}; install Debian's package dict-gcide")
    text = workspace.runs / "gcide.txt"
    text.write_bytes(gzip.decompress(DICTIONARY.read_bytes()))
    return text


def language_model_table(cells: Mapping[str, Cell]) -> str:
    """The loss a quarter of the way, half-way and at the end."""
    config = next(iter(cells.values())).config()
    steps = [config["train"]["steps"] // parts for parts in (4, 2, 1)]
    tokens_a_step = config["train"]["batch_size"] * config["task"]["sequence_length"]

    def loss_at(cell: Cell, step: int) -> str:
        losses = [row["loss"] for rows in cell.curves() for row in rows if row["step"] == step]
        return mean_with_deviation(losses) if len(losses) == len(cell.runs) and None not in losses else "diverged"

    def row(name: str, cell: Cell) -> list[object]:
        optimizer = cell.config()["optimizer"]
        rates = [optimizer["learning_rate"], (optimizer.get("fallback") or optimizer)["learning_rate"]]
        return [name, *rates, *(loss_at(cell, step) for step in steps)]

    losses = [f"after {step * tokens_a_step / 1e6:.1f} million tokens" for step in steps]
    header = ["optimizer", "its rate", "the other parameters' rate", *losses]
    return paragraphs(
        table(header, (row(name, cell) for name, cell in cells.items())), provenance(list(cells.values()))
    )


def language_models(workspace: Workspace) -> str:
    study = workspace.sweep("lm/rules", f"task.path={dictionary_text(workspace)}")
    return language_model_table({OPTIMIZER_NAMES[cell.summary["case"]]: cell for cell in study})


def swan_protocol(workspace: Workspace) -> str:
    study = workspace.sweep("lm/protocol", f"task.path={dictionary_text(workspace)}")
    return language_model_table(dict(zip(["Adam", "Adam with SWAN's rates", "SWAN"], study, strict=True)))


SECTIONS = [optimizers, components, sizes, data, mixed_sizes, sequences, seven_by_seven, language_models, swan_protocol]
