"""Robust regression against CVXPY, SciPy's minimiser, plain descent and Monte Carlo."""

import abrupt
import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize

KAPPA = 2 / (1 + np.sqrt(2 / np.pi))
SIZE, NOISE = 6, 0.3


class Problem:
    """Gaussian features with deviations over two powers of ten, and each attack's dual norm."""

    def __init__(self, seed, count=20_000):
        generator = np.random.default_rng(seed)
        root = generator.normal(size=(SIZE, SIZE)) * np.logspace(-1, 1, SIZE)
        self.covariance, self.truth = root.T @ root, generator.normal(size=SIZE)
        self.x = generator.normal(size=(count, SIZE)) @ root + 5
        self.y = self.x @ self.truth + 2 + NOISE * generator.normal(size=count)
        self.dual_root = generator.normal(size=(SIZE, SIZE)) + 2 * np.eye(SIZE)
        self.metric = np.linalg.inv(self.dual_root.T @ self.dual_root)

    def fit(self, attack, radius, function=abrupt.regress, **options):
        metric = self.metric if attack == "mahalanobis" else None
        return function(self.x, self.y, attack=attack, radius=radius, metric=metric, **options)

    def dual(self, attack, weights, norm=np.linalg.norm):
        return norm(self.dual_root @ weights if attack == "mahalanobis" else weights, 1 if attack == "linf" else 2)

    def risk(self, attack, radius, weights):
        apart = weights - self.truth
        error, harm = np.sqrt(NOISE**2 + apart @ self.covariance @ apart), radius * self.dual(attack, weights)
        return error**2 + harm**2 + 2 * np.sqrt(2 / np.pi) * error * harm

    def least_risk(self, attack, radius, start):
        return minimize(lambda weights: self.risk(attack, radius, weights), start, method="Powell").fun


@pytest.mark.parametrize("attack", ["l2", "linf", "mahalanobis"])
@pytest.mark.parametrize("radius", [0.05, 1, 5])
def test_two_stages_solve_what_cvxpy_does_and_come_near_the_least_risk(attack, radius):
    small = Problem(0, 200)
    weights, intercept = cp.Variable(SIZE), cp.Variable()
    error = cp.norm(small.x @ weights + intercept - small.y) / np.sqrt(200)
    least = cp.Problem(cp.Minimize(error + radius * small.dual(attack, weights, cp.norm))).solve()
    fit = small.fit(attack, radius)
    assert np.sqrt(fit.risk) + radius * small.dual(attack, fit.weights.numpy()) == pytest.approx(least, rel=1e-6)

    for problem in map(Problem, range(3)):
        fit = problem.fit(attack, radius)
        risk = problem.risk(attack, radius, fit.weights.numpy())
        assert risk <= KAPPA * problem.least_risk(attack, radius, fit.weights.numpy())
        assert fit.adversarial_risk == pytest.approx(risk, rel=0.05), "the sample's mean is the formula's"


def test_the_adversarial_risk_is_that_of_a_real_attack():
    problem = Problem(1, 500)
    fit = problem.fit("linf", 0.2)
    weights = fit.weights.numpy()
    residuals = problem.x @ weights + fit.intercept - problem.y
    attacked = problem.x + 0.2 * np.outer(np.sign(residuals), np.sign(weights))
    assert fit.risk == pytest.approx(np.mean(residuals**2))
    assert fit.adversarial_risk == pytest.approx(np.mean((attacked @ weights + fit.intercept - problem.y) ** 2))


@pytest.mark.parametrize(("attack", "order"), [("l2", 2), ("linf", np.inf)])
def test_the_weights_vanish_just_at_the_known_radius(attack, order):
    problem = Problem(2, 500)
    x, y = problem.x - problem.x.mean(0), problem.y - problem.y.mean()
    radius = np.linalg.norm(x.T @ y / len(y), order) / y.std()
    assert problem.fit(attack, 0.99 * radius).weights.any()
    assert not problem.fit(attack, 1.01 * radius).weights.any()


@pytest.mark.parametrize(("attack", "method"), [("l2", "early_stopping"), ("mahalanobis", "gd_plus")])
def test_stopped_descent_is_within_its_known_factor(attack, method):
    for problem in map(Problem, range(3)):
        weights = problem.fit(attack, 1, method=method).weights.numpy()
        assert problem.risk(attack, 1, weights) <= 1.686 * problem.least_risk(attack, 1, weights)


def test_descent_is_far_worse_than_gd_plus_where_the_attack_hits_the_largest_feature():
    x = np.random.default_rng(0).normal(size=(5000, 2)) * [10, 1]
    options = {"attack": "mahalanobis", "radius": 1, "metric": np.diag([1e-6, 1e6])}
    plain, plus = (abrupt.regress(x, x @ [0.01, 1], method=name, **options) for name in ("early_stopping", "gd_plus"))
    assert plus.adversarial_risk < 0.02 < 0.9 < plain.adversarial_risk


@pytest.mark.parametrize("attack", ["l2", "linf"])
def test_each_fit_of_the_trade_off_has_the_least_norm_for_its_risk(attack):
    problem = Problem(3, 200)
    fits = problem.fit(attack, 1, abrupt.trade_off, count=4)
    assert fits[0].risk == pytest.approx(problem.fit(attack, 0).risk)
    weights, intercept = cp.Variable(SIZE), cp.Variable()
    risk, norm = (
        cp.sum_squares(problem.x @ weights + intercept - problem.y) / 200,
        problem.dual(attack, weights, cp.norm),
    )
    for fit in fits[1:]:
        least = cp.Problem(cp.Minimize(norm), [risk <= fit.risk]).solve()
        assert problem.dual(attack, fit.weights.numpy()) == pytest.approx(least, rel=1e-4)
    large = Problem(3)
    last = large.fit(attack, 1, abrupt.trade_off)[-1].weights.numpy()
    assert large.risk(attack, 1, last) == pytest.approx(large.least_risk(attack, 1, last), rel=1e-3)


@pytest.mark.parametrize("attack", ["l2", "linf", "mahalanobis"])
def test_units_far_apart_a_copy_and_a_constant_change_no_prediction(attack):
    problem = Problem(4, 300)
    x = np.column_stack([problem.x * np.logspace(-6, 6, SIZE), problem.x[:, 3], np.full(300, 0.1)])
    fit = abrupt.regress(x, problem.y, attack=attack, radius=1e-12)
    assert fit.risk == pytest.approx(problem.fit(attack, 0).risk, rel=1e-5)
    assert fit.weights[-1] == 0
