"""Times the nuclear-norm solver against CVXPY on the paper's problem: 7 x 7, rank 2, 30% hidden."""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
SIZE = 7


def draw(generator: np.random.Generator) -> Array:
    left, right = generator.uniform(-1, 1, (2, SIZE, 2))
    return np.where(generator.random((SIZE, SIZE)) < 0.3, np.nan, np.round(left @ right.T, 2))


def solve_with_abrupt(matrices: list[Array], tolerance: float) -> tuple[Array, float]:
    """The completed matrices, and the processor seconds that they took."""
    program = Path(os.environ.get("ABRUPT_BIN", "build/bin")) / "abrupt_nuclear_norm"
    problems = [{"matrix": np.where(np.isnan(m), np.array(None), m).tolist(), "tolerance": tolerance} for m in matrices]
    summaries = json.loads(subprocess.check_output([program], input=json.dumps(problems), text=True))
    completed = np.array([summary["entries"] for summary in summaries]).reshape(-1, SIZE, SIZE)
    return completed, sum(summary["seconds"] for summary in summaries)


def solve_with_cvxpy(matrices: list[Array], solver: str, **settings: float) -> tuple[Array, float]:
    """The same at CVXPY's fastest: one problem with parameters, compiled before the clock starts."""
    unknown, values, observed = cp.Variable((SIZE, SIZE)), cp.Parameter((SIZE, SIZE)), cp.Parameter((SIZE, SIZE))
    problem = cp.Problem(cp.Minimize(cp.normNuc(unknown)), [cp.multiply(observed, unknown) == values])

    def solve(matrix: Array) -> Array:
        values.value, observed.value = np.nan_to_num(matrix), np.isfinite(matrix).astype(float)
        problem.solve(solver=solver, **settings)
        return np.where(np.isnan(matrix), np.asarray(unknown.value), matrix)

    solve(matrices[0])
    start = time.process_time()
    completed = np.array([solve(matrix) for matrix in matrices])
    return completed, time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=200)
    parser.add_argument("--tolerance", type=float, default=1e-5, help="asked of every solver")
    arguments = parser.parse_args()
    generator = np.random.default_rng(0)
    matrices = [draw(generator) for _ in range(arguments.problems)]
    tolerance = arguments.tolerance

    results = {
        "abrupt": solve_with_abrupt(matrices, tolerance),
        "CVXPY, SCS": solve_with_cvxpy(matrices, "SCS", eps_abs=tolerance, eps_rel=tolerance),
        "CVXPY, Clarabel": solve_with_cvxpy(
            matrices, "CLARABEL", tol_gap_abs=tolerance, tol_gap_rel=tolerance, tol_feas=tolerance
        ),
    }
    optimum = np.linalg.norm(solve_with_cvxpy(matrices, "CLARABEL")[0], "nuc", axis=(1, 2))  # its default is 1e-8
    print(f"{'solver':16} {'ms a problem':>12} {'× abrupt':>9} {'worst error of the norm':>24}")
    for name, (completed, seconds) in results.items():
        error = np.abs(np.linalg.norm(completed, "nuc", axis=(1, 2)) / optimum - 1).max()
        print(f"{name:16} {1e3 * seconds / len(matrices):12.3f} {seconds / results['abrupt'][1]:9.1f} {error:24.1e}")


if __name__ == "__main__":
    main()
