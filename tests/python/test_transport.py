"""Transport against enumeration, linear programs, dense formulas and OTT-JAX's figures."""

import itertools

import abrupt
import numpy as np
import pytest
import torch
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from scipy.special import kl_div


def test_the_bottleneck_is_that_of_the_best_permutation():
    generator = np.random.default_rng(0)
    for size in [1, 2, 3, 4, 5, 6, 7] * 8:
        costs = generator.integers(-3, 9, (size, size))
        plan = abrupt.bottleneck_transport(costs=costs)
        assert plan.cost == min(costs[range(size), order].max() for order in itertools.permutations(range(size)))
        assert sorted(plan.targets.tolist()) == plan.sources.tolist() == list(range(size))
        assert costs[plan.sources.tolist(), plan.targets.tolist()].max() == plan.cost


@pytest.mark.parametrize("whole", [True, False])
def test_with_weights_a_linear_program_finds_no_plan_below_the_bottleneck(whole):
    generator = np.random.default_rng(1)
    for rows, columns in generator.integers(2, 70, (10, 2)):
        x, y = generator.normal(size=(rows, 2)), generator.normal(size=(columns, 2))
        a, b = (generator.integers(0, 4, n) if whole else generator.random(n) for n in (rows, columns))
        a[0] = b[0] = 1
        plan, costs = abrupt.bottleneck_transport(x, y, weights=(a, b)), cdist(x, y)
        assert costs[plan.sources, plan.targets].max() == pytest.approx(plan.cost, rel=1e-14)
        np.testing.assert_allclose(np.bincount(plan.sources, plan.masses, rows), a / a.sum(), atol=1e-10)
        np.testing.assert_allclose(np.bincount(plan.targets, plan.masses, columns), b / b.sum(), atol=1e-10)
        sums = np.vstack([np.kron(np.eye(rows), np.ones(columns)), np.kron(np.ones(rows), np.eye(columns))])
        barred = (costs > plan.cost * (1 - 1e-12)).ravel()
        assert linprog(barred, A_eq=sums, b_eq=np.r_[a / a.sum(), b / b.sum()]).fun > 1e-9


def test_on_a_line_the_bottleneck_pairs_the_sorted_points():
    x, y = np.random.default_rng(2).normal(size=(2, 700, 1))
    assert abrupt.bottleneck_transport(x, y).cost == np.abs(np.sort(x, 0) - np.sort(y, 0)).max()


def clouds_and_start():
    """benchmarks/transport.py prints OTT-JAX's costs for these."""
    generator = np.random.default_rng(0)
    x, y = generator.normal(size=(30, 3)), generator.normal(size=(40, 3)) + 0.5
    factors = [np.abs(generator.normal(size=(count, 4))) for count in (30, 40)]
    start = [factor / factor.sum(1, keepdims=True) / len(factor) for factor in factors] + [np.full(4, 0.25)]
    return x, y, tuple(map(torch.from_numpy, start))


@pytest.mark.parametrize(
    ("alpha", "penalty", "expected"),
    [
        (1, np.inf, 5.250065869007076),
        (1, 3, 1.9701918388097126),
        (0.7, 30, 3.902012986807996),
        (0, 30, 4.045708985228696),
    ],
)
def test_twenty_steps_end_where_ott_jax_does(alpha, penalty, expected):
    x, y, start = clouds_and_start()
    options = {"rank": 4, "steps": 20, "tolerance": 0, "inner_tolerance": 1e-12, "normalize": False}
    plan = abrupt.low_rank_transport(x, y, alpha=alpha, penalty=penalty, start=start, **options)
    assert (plan.matrix().numpy() * cdist(x, y, "sqeuclidean")).sum() == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("alpha", [0, 0.7, 1])
@pytest.mark.parametrize("penalty", [np.inf, 3])
def test_the_figures_are_those_of_the_whole_plan(alpha, penalty):
    x, y, _ = clouds_and_start()
    found = abrupt.low_rank_transport(x, y, rank=4, alpha=alpha, penalty=penalty, steps=50)
    plan, (within_x, within_y) = found.matrix().numpy(), (cdist(one, one, "sqeuclidean") for one in (x, y))
    linear, mass = (plan * cdist(x, y, "sqeuclidean")).sum(), plan.sum()
    distortion = np.einsum("ikjl,ij,kl", (within_x[:, :, None, None] - within_y) ** 2, plan, plan)
    apart = kl_div(plan.sum(1), 1 / 30).sum() + kl_div(plan.sum(0), 1 / 40).sum()
    objective = linear if alpha == 1 else alpha * mass * linear + (1 - alpha) * distortion
    assert found.objective == pytest.approx(objective + (penalty * apart if penalty < np.inf else 0))
    assert found.cost == (pytest.approx(linear / mass) if alpha > 0 else None)
    assert found.distortion == (pytest.approx(distortion / mass**2) if alpha < 1 else None)
    assert (apart < 1e-12) == (penalty == np.inf)


@pytest.mark.parametrize(("unit", "kind"), [(1, np.float64), (1e-4, np.float32), (1e4, np.float32)])
def test_shifted_clusters_are_paired_in_any_units(unit, kind):
    generator = np.random.default_rng(3)
    x, y = np.repeat(10 * np.eye(4), 500, 0) + generator.normal(size=(2, 2000, 4))
    plan = abrupt.low_rank_transport((unit * x).astype(kind), (unit * (y + 100)).astype(kind), rank=8)
    shift = np.square(x.mean(0) - y.mean(0) - 100).sum()
    assert plan.converged
    assert 0 < plan.cost / unit**2 - shift < 8.2, "pairing each cluster with itself at random costs 8"


def test_a_penalty_lets_outliers_be_dropped():
    x, y = np.random.default_rng(4).normal(size=(2, 100, 2))
    x[:10] += 8
    plan = abrupt.low_rank_transport(x, y, penalty=2)
    assert plan.source[:10].sum() < 1e-3 < 0.5 < plan.mass


@pytest.mark.parametrize("far", [1e3, 1e5])
def test_a_far_point_without_weight_or_with_a_penalty_leaves_the_rest_alone(far):
    x, y = np.random.default_rng(6).normal(size=(2, 200, 2))
    more, weights = np.r_[x, [[far, 0]]], (np.r_[np.full(200, 1 / 200), 0], None)
    assert abrupt.low_rank_transport(more, y, weights=weights).cost < 1.1 * abrupt.low_rank_transport(x, y).cost
    dropped, plain = (abrupt.low_rank_transport(points, y, penalty=5).objective for points in (more, x))
    assert dropped < 1.1 * plain + 5 / 200


def test_gromov_wasserstein_pairs_clusters_across_spaces():
    generator = np.random.default_rng(5)
    labels = np.repeat([0, 1, 2], 40)
    x = np.array([[0, 0], [3, 0], [0, 8]])[labels] + 0.1 * generator.normal(size=(120, 2))
    y = x @ np.linalg.qr(generator.normal(size=(5, 2)))[0].T + 7
    plan = abrupt.low_rank_transport(x, y, alpha=0, rank=6, restarts=3).matrix().numpy()
    assert plan[labels[:, None] == labels].sum() > 0.99
