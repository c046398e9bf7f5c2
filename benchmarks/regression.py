"""Times the two-stage estimator against CVXPY, and compares its adversarial risk with the optimum."""

import argparse
from functools import partial
from itertools import product
from typing import Literal

import abrupt
import cvxpy as cp
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from turns import compare

Array = NDArray[np.float64]
Attack = Literal["l2", "linf"]
ATTACKS: list[Attack] = ["l2", "linf"]
DUAL, NOISE = {"l2": 2, "linf": 1}, 0.5


def draw(seed: int, count: int, size: int) -> tuple[Array, Array, Array, Array]:
    """The features, the targets, the covariance's root and the true weights. Deviations fall as 1 / √rank."""
    generator = np.random.default_rng(seed)
    root = np.linalg.qr(generator.normal(size=(size, size)))[0] / np.sqrt(np.arange(1, size + 1))[:, None]
    x, truth = generator.normal(size=(count, size)) @ root, generator.normal(size=size)
    return x, x @ truth + NOISE * generator.normal(size=count), root, truth


def ours(x: Array, y: Array, attack: Attack, radius: float) -> str:
    fit = abrupt.regress(x, y, attack=attack, radius=radius)
    return f"{fit.risk**0.5 + radius * np.linalg.norm(fit.weights.numpy(), DUAL[attack]):.5f}"


def with_cvxpy(x: Array, y: Array, attack: Attack, radius: float, solver: str) -> str:
    """At its fastest: the table is first reduced to the Cholesky factor of its covariance."""
    factor = np.linalg.cholesky(np.cov(np.c_[x, y].T, bias=True)).T
    weights = cp.Variable(x.shape[1])
    objective = cp.norm(factor[:, :-1] @ weights - factor[:, -1]) + radius * cp.norm(weights, DUAL[attack])
    return f"{cp.Problem(cp.Minimize(objective)).solve(solver=solver):.5f}"


def on_the_table(x: Array, y: Array, attack: Attack, radius: float) -> str:
    weights, intercept = cp.Variable(x.shape[1]), cp.Variable()
    objective = cp.norm(x @ weights + intercept - y) / len(y) ** 0.5 + radius * cp.norm(weights, DUAL[attack])
    return f"{cp.Problem(cp.Minimize(objective)).solve(solver='SCS'):.5f}"


def against_the_optimum(seed: int, attack: Attack, radius: float) -> float:
    x, y, root, truth = draw(seed, 10_000, 20)

    def risk(weights: Array) -> float:
        error = np.hypot(NOISE, np.linalg.norm(root @ (weights - truth)))
        harm = radius * np.linalg.norm(weights, DUAL[attack])
        return float(error**2 + harm**2 + 2 * np.sqrt(2 / np.pi) * error * harm)

    weights, bound = cp.Variable(20), cp.Parameter()
    path = cp.Problem(cp.Minimize(cp.norm(root @ (weights - truth))), [cp.norm(weights, DUAL[attack]) <= bound])

    def risk_at(norm: float) -> float:
        bound.value = norm
        path.solve()
        return risk(weights.value)

    least = minimize_scalar(risk_at, bounds=(0, np.linalg.norm(truth, DUAL[attack])), method="bounded").fun
    return risk(abrupt.regress(x, y, attack=attack, radius=radius).weights.numpy()) / float(least)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="how many turns each side takes")
    rounds = parser.parse_args().rounds
    x, y, _, _ = draw(0, 10_000, 500)
    for attack, radius in zip(ATTACKS, (0.05, 0.003), strict=True):
        peers = {
            f"CVXPY reduced, {name}": partial(with_cvxpy, x, y, attack, radius, name) for name in ("CLARABEL", "SCS")
        }
        peers["CVXPY on the table, SCS"] = partial(on_the_table, x, y, attack, radius)
        compare(f"{attack}, 10,000 × 500", {"abrupt": partial(ours, x, y, attack, radius), **peers}, rounds)
    ratios = [against_the_optimum(*case) for case in product(range(5), ATTACKS, (0.01, 0.03, 0.1, 0.2, 0.4, 0.8))]
    print(f"\nRisk / optimum, {len(ratios)} problems: median {np.median(ratios):.3f} and maximum {max(ratios):.3f}.")


if __name__ == "__main__":
    main()
