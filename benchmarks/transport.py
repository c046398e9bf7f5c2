"""Checks and times low-rank transport against OTT-JAX, and ∞-transport against bisection with SciPy.

It needs `pip install ott-jax`, here or for the Python that --ott-python names.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from bisect import bisect_left
from functools import partial
from pathlib import Path
from typing import Any

import abrupt
import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist
from train_step import HERE, print_table, table_row
from turns import compare

Problem = dict[str, Any]


def draw(rows: int, columns: int, width: int, rank: int, kind: Any = np.float64, unit: float = 1) -> Problem:
    generator = np.random.default_rng(0)
    x, y = generator.normal(size=(rows, width)), generator.normal(size=(columns, width)) + 0.5
    q, r = (np.abs(generator.normal(size=(count, rank))) for count in (rows, columns))
    q, r = (factor / factor.sum(1, keepdims=True) / len(factor) for factor in (q, r))
    parts = {"x": unit * x, "y": unit * y, "q": q, "r": r, "g": np.full(rank, 1 / rank)}
    return {name: part.astype(kind) for name, part in parts.items()}


def with_ott(python: str, problem: Problem, **options: object) -> Problem:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "problem.npz"
        np.savez(file, **problem)
        subprocess.run([python, HERE / "peer_ott.py", file, json.dumps(options)], check=True)
        return dict(np.load(file))


def ours(problem: Problem, **options: Any) -> abrupt.LowRankPlan:
    q, r, g = (torch.from_numpy(problem[name]) for name in "qrg")
    options |= {"rank": len(g), "start": (q, r, g), "tolerance": 0, "normalize": False}
    return abrupt.low_rank_transport(problem["x"], problem["y"], **options)


def mean_cost(problem: Problem, plan: Problem) -> float:
    x, y, q, r, g = problem["x"], problem["y"], plan["q"], plan["r"], plan["g"]
    return float(
        (q.sum(1) @ (x**2).sum(1) + r.sum(1) @ (y**2).sum(1) - 2 * ((x.T @ q) * (y.T @ r) / g).sum()) / g.sum()
    )


def check_plans(python: str) -> None:
    problem, rows = draw(30, 40, 3, 4), []
    for alpha, penalty in [(1, np.inf), (1, 3), (0.7, 30), (0, 30)]:
        options = {"alpha": alpha, "penalty": penalty, "steps": 20, "inner_tolerance": 1e-12}
        theirs = with_ott(python, problem, log_domain=True, rounds=1, **options)
        plan = theirs["q"] / theirs["g"] @ theirs["r"].T
        apart = np.abs(ours(problem, **options).matrix().numpy() / plan - 1).max()
        rows.append(
            table_row(alpha, penalty, (plan * cdist(problem["x"], problem["y"], "sqeuclidean")).sum(), f"{apart:.0e}")
        )
    print_table(["alpha", "penalty", "OTT-JAX's ⟨C, P⟩", "largest relative difference of the plans"], rows)


def time_low_rank(python: str, rounds: int) -> None:
    rows = []
    for count, alpha, penalty in [(10_000, 1, np.inf), (100_000, 1, np.inf), (10_000, 1, 1), (10_000, 0.5, 1)]:
        problem = draw(count, count, 10, 10, np.float32, unit=0.15)  # at which the costs are about 1
        options = {"alpha": alpha, "penalty": penalty, "steps": 50, "inner_tolerance": 1e-3}
        theirs = with_ott(python, problem, log_domain=False, rounds=rounds, **options)
        times = []
        for _ in range(rounds):
            start = time.perf_counter()
            plan = ours(problem, **options)
            times.append(time.perf_counter() - start)
        own, peer = np.median(times), np.median(theirs["seconds"])
        costs = f"{plan.cost:.4f} / {mean_cost(problem, theirs):.4f}"
        rows.append(table_row(count, alpha, penalty, costs, f"{own:.3g}", f"{peer:.3g}", f"{peer / own:.1f}×"))
    print_table(["points", "alpha", "penalty", "cost, ours / theirs", "abrupt, s", "OTT-JAX, s", "speed-up"], rows)


def time_a_million() -> None:
    x, y = torch.randn(2, 1_000_000, 10, generator=torch.Generator().manual_seed(0))
    start = time.perf_counter()
    plan = abrupt.low_rank_transport(x, y + 0.5)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"A million points a side: {plan.steps} steps to cost {plan.cost:.3f} in {seconds:.0f} s and {peak:.2f} GB.")


def with_scipy(x: Any, y: Any) -> float:
    costs = cdist(x, y)
    entries = np.sort(costs, axis=None)
    index = bisect_left(
        entries, True, key=lambda limit: maximum_bipartite_matching(csr_array(costs <= limit)).min() >= 0
    )
    return float(entries[index])


def time_bottleneck(rounds: int) -> None:
    def bottleneck(x: Any, y: Any) -> float:
        return abrupt.bottleneck_transport(x, y).cost

    for count, width in [(2000, 2), (2000, 10), (20_000, 10)]:
        x, y = np.random.default_rng(0).normal(size=(2, count, width))
        peer = {"SciPy": partial(with_scipy, x, y)} if count == 2000 else {}
        compare(
            f"{count} points in {width} dimensions",
            {"abrupt": partial(bottleneck, x, y), **peer},
            rounds if peer else 1,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ott-python", default=sys.executable)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    time_a_million()  # first, as it reads the peak memory
    check_plans(options.ott_python)
    time_low_rank(options.ott_python, options.rounds)
    time_bottleneck(options.rounds)


if __name__ == "__main__":
    main()
