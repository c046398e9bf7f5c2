"""The nuclear-norm solver against CVXPY's interior-point solver."""

import json
import os
import subprocess
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

SCALES = [1e-4, 1e-2, 1, 1e2, 1e4]
SHAPES = [(4, 4), (7, 7), (3, 9), (12, 5), (1, 6), (6, 1)]


def solve(matrix, penalty):
    program = Path(os.environ.get("ABRUPT_BIN", "build/bin")) / "abrupt_nuclear_norm"
    problem = {"matrix": np.where(np.isnan(matrix), None, matrix).tolist(), "penalty": penalty}
    (summary,) = json.loads(subprocess.check_output([program], input=json.dumps([problem]), text=True))
    assert summary["converged"]
    return np.reshape(summary["entries"], matrix.shape), summary["nuclear_norm"]


def solve_with_cvxpy(matrix, penalty):
    unknown, seen = cp.Variable(matrix.shape), np.isfinite(matrix)
    error = unknown[seen] - matrix[seen]
    if penalty == 0:
        problem = cp.Problem(cp.Minimize(cp.normNuc(unknown)), [error == 0])
    else:
        problem = cp.Problem(cp.Minimize(cp.sum_squares(error) / seen.sum() / penalty + cp.normNuc(unknown)))
    problem.solve(solver="CLARABEL")
    return unknown.value


def draw(shape, rank, mask_probability):
    generator = np.random.default_rng([*shape, rank])
    matrix = generator.uniform(-1, 1, (shape[0], rank)) @ generator.uniform(-1, 1, (rank, shape[1]))
    hidden = generator.permutation(matrix.size).reshape(shape) < mask_probability * matrix.size
    return np.where(hidden, np.nan, matrix.round(2))


def assert_agrees_at_every_scale(matrix, penalty):
    # CVXPY's tolerances are absolute, so it solves at scale 1. The optimum scales with the matrix and the penalty.
    expected, seen = solve_with_cvxpy(matrix, penalty), np.isfinite(matrix)
    for scale in SCALES:
        completed, norm = solve(scale * matrix, scale * penalty)
        assert norm == pytest.approx(np.linalg.norm(completed, "nuc"), rel=1e-6)
        assert norm == pytest.approx(scale * np.linalg.norm(expected, "nuc"), rel=1e-3)
        np.testing.assert_allclose(completed[seen] / scale, expected[seen], atol=1e-3)  # hidden ones need not be unique


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("rank", [1, 2, 12])
@pytest.mark.parametrize("mask_probability", [0, 0.3, 0.6])
def test_exact_minimum_equals_cvxpys(shape, rank, mask_probability):
    assert_agrees_at_every_scale(draw(shape, rank, mask_probability), 0)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("penalty", [1e-6, 0.0005, 0.01, 0.05])
def test_penalised_minimum_equals_cvxpys(shape, penalty):
    assert_agrees_at_every_scale(draw(shape, 2, 0.3), penalty)


@pytest.mark.parametrize("penalty", [0, 0.01])
def test_empty_rows_and_columns_do_not_change_the_agreement(penalty):
    matrix = draw((7, 6), 2, 0.3)
    matrix[[1, 4], :] = matrix[:, 2] = np.nan
    assert_agrees_at_every_scale(matrix, penalty)
