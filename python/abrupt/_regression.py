"""Linear regression against an attacker who moves each example's features."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from abrupt import _core
from abrupt._arrays import Array, as_tensor, optional_tensor

Attack = Literal["l2", "linf", "mahalanobis"]


@dataclass(frozen=True)
class RobustFit:
    """The risks are mean squared errors on the given examples: as they are, and each at its worst perturbation."""

    weights: Tensor
    intercept: float
    risk: float
    adversarial_risk: float
    steps: float | None  # at which descent was stopped


def _problem(features: Array, targets: Array, metric: Array | None) -> tuple[Tensor, Tensor, Tensor | None]:
    return as_tensor(features, "features"), as_tensor(targets, "targets"), optional_tensor(metric, "metric")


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
