"""Linear regression against an attacker who moves each example's features."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from abrupt import _core
from abrupt._arrays import Array, as_tensor, optional_tensor
from abrupt._labels import column_labels, row_labels, with_columns, with_rows

Attack = Literal["l2", "linf", "mahalanobis"]


@dataclass(frozen=True)
class RobustFit:
    """The risks are mean squared errors on the given examples: as they are, and each at its worst perturbation."""

    weights: Tensor
    intercept: float
    risk: float
    adversarial_risk: float
    steps: float | None  # at which descent was stopped


def _metric_for(features: Array, metric: Array | None) -> Tensor | None:
    names, own_names = column_labels(features), column_labels(metric)
    if metric is None or names is None or own_names is None:
        return optional_tensor(metric, "metric")
    subject = "the features and the metric's rows and columns"
    # Unless its rows are named too, they are in the order of its own columns.
    if row_labels(metric) != list(range(len(own_names))) or set(own_names) == set(range(len(own_names))):
        metric = with_rows(metric, own_names, subject)
    matrix = as_tensor(with_columns(metric, names, subject), "metric")
    if names == own_names or len(matrix) != len(names):
        return matrix
    return matrix[[own_names.index(name) for name in names]]


def _problem(features: Array, targets: Array, metric: Array | None) -> tuple[Tensor, Tensor, Tensor | None]:
    targets = with_rows(targets, row_labels(features), "the rows of the features and the targets")
    return as_tensor(features, "features"), as_tensor(targets, "targets"), _metric_for(features, metric)


def regress(
    features: Array,
    targets: Array,
    *,
    radius: float,
    attack: Attack = "l2",
    method: Literal["two_stage", "early_stopping", "gd_plus"] = "two_stage",
    metric: Array | None = None,
    seed: int = 0,
) -> RobustFit:
    """A fit that withstands perturbations up to `radius`. `metric` is B in the Mahalanobis norm √(δᵀBδ)."""
    options = {"attack": attack, "radius": radius, "method": method, "seed": seed}
    return RobustFit(*_core.regress(*_problem(features, targets, metric), options))


def trade_off(
    features: Array,
    targets: Array,
    *,
    radius: float,
    attack: Attack = "l2",
    metric: Array | None = None,
    count: int = 11,
) -> list[RobustFit]:
    """Fits from least squares to the one past which giving up accuracy buys no more robustness."""
    fits = _core.trade_off(*_problem(features, targets, metric), {"attack": attack, "radius": radius}, count)
    return [RobustFit(*fit) for fit in fits]
