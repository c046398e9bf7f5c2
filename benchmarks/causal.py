"""Measures the causal models on generated tables and on Sachs's proteins, beside LiNGAM and DoWhy."""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

import abrupt
import lingam
import networkx as nx
import numpy as np
import pandas as pd
from abrupt import causal
from dowhy import gcm
from numpy.typing import NDArray
from train_step import print_table, table_row

Edges = list[tuple[str, str]]
Array = NDArray[np.float64]
KINDS: list[Literal["linear", "fourier"]] = ["linear", "fourier"]
SETTINGS = {"10 variables": (10, False), "10, out of distribution": (10, True), "20 variables": (20, False)}
# How many tables of each number of rows and columns.
INDEPENDENT_TABLES = {(30, 2): 60, (30, 6): 10, (50, 10): 10, (200, 10): 10, (1000, 10): 3, (250, 50): 1}
UNWATCHED = {"train.checkpoint_every": 10**6, "train.eval_every": 10**6}


def spread(values: Iterable[float], digits: int = 2) -> str:
    """The mean, and the deviation between models."""
    numbers = np.array(list(values))
    return f"{numbers.mean():.{digits}f} ± {numbers.std(ddof=1):.{digits}f}"


def print_scores(title: str, scores: dict[str, list[dict[str, float]]], digits: int = 2) -> None:
    methods = list(next(iter(scores.values()))[0])
    rows = [
        table_row(name, *(spread((one[key] for one in many), digits) for key in methods))
        for name, many in scores.items()
    ]
    print_table([title, *methods], rows)


def f1(found: Edges, truth: Edges) -> float:
    return 2 * len(set(found) & set(truth)) / (len(found) + len(truth))


def standardised(table: Any) -> pd.DataFrame:
    frame = pd.DataFrame(table)
    return (frame - frame.mean()) / frame.std(ddof=0)


def least_squares(frame: pd.DataFrame, causes: list[str], effect: str) -> tuple[Array, Array]:
    """The weights, and the residuals."""
    inputs = frame[causes].assign(constant=1).to_numpy()
    weights = np.linalg.lstsq(inputs, frame[effect].to_numpy())[0]
    return weights[:-1], frame[effect].to_numpy() - inputs @ weights


def linear_edges(frame: pd.DataFrame, order: list[str]) -> Edges:
    weights = {effect: least_squares(frame, order[:rank], effect)[0] for rank, effect in enumerate(order)}
    return [(order[rank], effect) for effect in order for rank in np.flatnonzero(np.abs(weights[effect]) > 0.1)]


def by_lingam(frame: pd.DataFrame) -> tuple[list[str], Edges]:
    model = lingam.DirectLiNGAM().fit(frame)
    edges = [
        (frame.columns[cause], frame.columns[effect])
        for effect, cause in np.argwhere(np.abs(model.adjacency_matrix_) > 0.1)
    ]
    return list(frame.columns[model.causal_order_]), edges


def leaf_share(order: list[str], edges: Edges) -> float:
    """Of the deletions from the end of the order, the share that took a leaf."""
    return float(
        np.mean([all((order[rank], other) not in edges for other in order[:rank]) for rank in range(1, len(order))])
    )


def error(values: Any, expected: Any, frame: pd.DataFrame) -> float:
    """The root mean square over all cells, in each column's deviations."""
    return float(
        np.sqrt(np.square((pd.DataFrame(values) - pd.DataFrame(expected)) / frame.std(ddof=0)).to_numpy().mean())
    )


def intervention(made: causal.Generated) -> dict[str, float]:
    """Holds the variable with the most children at its upper quartile."""
    name = max(made.order, key=[cause for cause, _ in made.edges].count)
    return {name: float(np.quantile(made.table[name], 0.75))}


def fits(folder: Path, _: argparse.Namespace) -> None:
    def measure(kind: Literal["linear", "fourier"], seed: int) -> dict[str, float]:
        made = causal.generate(10_000, mechanisms=kind, seed=seed)
        frame, do, start = pd.DataFrame(made.table), intervention(made), time.perf_counter()
        run = causal.fit(frame, folder / f"{kind}-{seed}", order=made.order, true_graph=made.edges, progress=False)
        seconds, fitted = time.perf_counter() - start, causal.load(run)
        truth = causal.generate(10_000, mechanisms=kind, seed=seed, do=do).table
        return {
            "F1": f1(fitted.graph(), made.edges),
            "F1 of least squares": f1(linear_edges(standardised(frame), made.order), made.edges),
            "noise": error(fitted.noise(), made.noise, frame),
            "counterfactuals": error(fitted.counterfactual(frame, do), truth, frame),
            "seconds": seconds,
        }

    print_scores("FiP", {kind: [measure(kind, seed) for seed in range(10)] for kind in KINDS}, 3)


def independent(folder: Path, _: argparse.Namespace) -> None:
    def measure(rows: int, columns: int, seed: int) -> int:
        values = np.random.default_rng([rows, columns, seed]).normal(size=(columns, rows))
        table = {f"x{place}": column for place, column in enumerate(values)}
        run = causal.fit(table, folder / f"{rows}-{columns}-{seed}", order=table, overrides=UNWATCHED, progress=False)
        return len(causal.load(run).graph())

    lines = []
    for (rows, columns), tables in INDEPENDENT_TABLES.items():
        edges = sum(measure(rows, columns, seed) for seed in range(tables))
        lines.append(table_row(rows, columns, tables, tables * columns * (columns - 1) // 2, edges))
    print_table(["rows", "columns", "tables", "pairs", "edges"], lines)


def sum_of_sigmoids(parents: Array, weights: Array, generator: np.random.Generator) -> Array:
    shifted = (parents + generator.uniform(-1, 1, len(weights))) * generator.uniform(1, 3, len(weights))
    effect: Array = 2 * shifted / (1 + np.abs(shifted)) @ weights
    return effect


def quadratic(parents: Array, weights: Array, _: np.random.Generator) -> Array:
    effect: Array = (parents + 0.5 * parents * np.roll(parents, 1, axis=1)) @ weights
    return effect


def with_mechanisms(
    made: causal.Generated, mechanism: Callable[[Array, Array, np.random.Generator], Array], seed: int
) -> causal.Generated:
    """The same graph and noise, with a mechanism of the standardized parents that no shipped model was trained on."""
    generator, table = np.random.default_rng(seed), dict(made.noise)
    for name in made.order:
        if causes := [cause for cause, effect in made.edges if effect == name]:
            weights = generator.uniform(1, 3, len(causes)) * generator.choice([-1, 1], len(causes))
            table[name] = table[name] + mechanism(standardised(table)[causes].to_numpy(), weights, generator)
    return causal.Generated(table, made.noise, made.edges, made.order)


def unseen(
    rows: int, count: int, measure: Callable[[causal.Generated], dict[str, float]]
) -> dict[str, list[dict[str, float]]]:
    def each(**options: Any) -> list[causal.Generated]:
        return [causal.generate(rows, **options, seed=seed) for seed in range(count)]

    models = {
        f"{kind}, {name}": each(mechanisms=kind, variables=variables, out_of_distribution=wide)
        for kind in KINDS
        for name, (variables, wide) in SETTINGS.items()
    }
    for mechanism in (sum_of_sigmoids, quadratic):
        graphs = enumerate(each(mechanisms="fourier"))
        models[mechanism.__name__.replace("_", " ")] = [with_mechanisms(made, mechanism, seed) for seed, made in graphs]
    return {name: [measure(made) for made in group] for name, group in models.items()}


def orders(_: Path, options: argparse.Namespace) -> None:
    generator = np.random.default_rng(0)

    def measure(made: causal.Generated) -> dict[str, float]:
        frame = standardised(made.table)
        unexplained = pd.Series(1 / np.diag(np.linalg.inv(frame.corr())), frame.columns)
        found = {
            "order model": causal.find_order(frame),
            "by R²": list(unexplained.sort_values(ascending=False).index),
            "LiNGAM": by_lingam(frame)[0],
        }
        chance = np.mean([leaf_share(list(generator.permutation(made.order)), made.edges) for _ in range(100)])
        return {name: leaf_share(order, made.edges) for name, order in found.items()} | {"random": float(chance)}

    print_scores("share of leaves", unseen(options.rows or 1000, options.models, measure))


def by_dowhy(frame: pd.DataFrame, edges: Edges) -> dict[str, Array]:
    graph = nx.DiGraph(edges)
    graph.add_nodes_from(frame)
    model = gcm.InvertibleStructuralCausalModel(graph)
    gcm.auto.assign_causal_mechanisms(model, frame, quality=gcm.auto.AssignmentQuality.GOOD)
    gcm.fit(model, frame)
    noise = gcm._noise.compute_noise_from_data(model, frame)
    return {name: (noise[name] - noise[name].mean()).to_numpy() for name in frame}


def mechanisms(_: Path, options: argparse.Namespace) -> None:
    def measure(made: causal.Generated) -> dict[str, float]:
        frame = pd.DataFrame(made.table)
        inferred = causal.infer(frame, made.edges, method="cond_fip")
        parents = {name: [cause for cause, effect in made.edges if effect == name] for name in made.table}
        noises = {
            "Cond-FiP": frame - pd.DataFrame(inferred.predict(frame)),
            "linear fit": {name: least_squares(frame, causes, name)[1] for name, causes in parents.items()},
            "DoWhy": by_dowhy(frame, made.edges),
        }
        return {name: error(noise, made.noise, frame) for name, noise in noises.items()}

    print_scores("error of the noise", unseen(options.rows or 200, options.models // 3, measure), 3)


def sachs(folder: Path, options: argparse.Namespace) -> None:
    frame = np.log(pd.read_csv(options.sachs / "cyto_full_data.csv"))
    truth = [(cause, effect) for cause, effect in pd.read_csv(options.sachs / "cyto_full_target.csv").to_numpy()]
    known = list(nx.topological_sort(nx.DiGraph([edge for edge in truth if edge != ("PIP2", "PIP3")])))  # on a cycle
    found = {"LiNGAM": by_lingam(standardised(frame))[1]}
    for name, order in {"known order": known, "order model": causal.find_order(frame)}.items():
        print(f"{name}: {', '.join(order)}; share of leaves {leaf_share(order, truth):.2f}")
        found[f"least squares, {name}"] = linear_edges(standardised(frame), order)
        for seed in range(3):
            run = causal.fit(
                frame,
                folder / f"{name}-{seed}",
                order=order,
                true_graph=truth,
                overrides={"seed": seed},
                progress=False,
            )
            found[f"FiP, {name}, seed {seed}"] = causal.load(run).graph()
    rows = [
        table_row(name, len(edges), len(set(edges) & set(truth)), f"{f1(edges, truth):.2f}")
        for name, edges in found.items()
    ]
    print_table([f"{len(frame)} cells, {len(truth)} edges", "edges", "true", "F1"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (fits, independent, orders, mechanisms, sachs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--models", type=int, default=21, help="of each kind for orders; mechanisms takes a third")
    parser.add_argument("--rows", type=int, help="of each table; default: 1,000 for orders and 200 for mechanisms")
    parser.add_argument("--sachs", type=Path, default=Path(), help="the folder cdt/data/resources of the package cdt")
    parser.add_argument("--out", type=Path, help="a folder in which to keep the runs")
    options = parser.parse_args()
    gcm.config.disable_progress_bars()
    gcm.config.set_default_n_jobs(1)
    gcm.util.general.set_random_seed(0)
    warnings.simplefilter("ignore", abrupt.AbruptWarning)
    with tempfile.TemporaryDirectory() as scratch:
        parts[options.part](options.out or Path(scratch), options)


if __name__ == "__main__":
    main()
