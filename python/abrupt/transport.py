"""Optimal transport between two clouds of points, each [point, coordinate]. Data frames are paired by label."""

import math
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from abrupt import _core
from abrupt._arrays import Array, as_tensor, optional_tensor
from abrupt._calls import long_call
from abrupt._errors import InputError
from abrupt._labels import column_labels, row_labels, with_columns, with_rows


@dataclass(frozen=True)
class LowRankPlan:
    """The plan is `source` diag(1 / `masses`) `target`ᵀ."""

    source: Tensor
    target: Tensor
    masses: Tensor
    cost: float | None  # the mean squared distance that mass moves, unless alpha is 0
    distortion: float | None  # the mean squared change of a pair's squared distance, unless alpha is 1
    objective: float
    mass: float
    steps: int
    converged: bool

    def matrix(self) -> Tensor:
        """The whole plan, [source point, target point]."""
        return self.source / self.masses @ self.target.T


@dataclass(frozen=True)
class BottleneckPlan:
    """`masses[k]` goes from point `sources[k]` to point `targets[k]`, and `cost` is the largest cost among those."""

    cost: float
    sources: Tensor
    targets: Tensor
    masses: Tensor


def _paired(source: Array, target: Array) -> Any:
    return with_columns(target, column_labels(source), "the columns of the source and the target")


def _for_points(values: Array | None, labels: list[Any] | None, name: str) -> Tensor | None:
    return optional_tensor(with_rows(values, labels, f"the points and their {name}"), name)


def low_rank_transport(
    source: Array,
    target: Array,
    *,
    rank: int = 10,
    alpha: float = 1,
    weights: tuple[Array | None, Array | None] = (None, None),
    structures: tuple[Array | None, Array | None] = (None, None),
    penalty: float | tuple[float, float] = math.inf,
    steps: int = 2000,
    tolerance: float = 1e-4,
    step_size: float = 10,
    inner_tolerance: float = 1e-3,
    normalize: bool = True,
    restarts: int = 1,
    seed: int = 0,
    start: tuple[Array, Array, Array] | None = None,
) -> LowRankPlan:
    """In time and memory linear in the points. `alpha` below 1 mixes in Gromov-Wasserstein, and 0 is that alone.

    A finite `penalty` on the KL between the plan's marginals and the weights lets mass be dropped or added.
    """
    options = {"rank": rank, "alpha": alpha, "steps": steps, "tolerance": tolerance, "step_size": step_size}
    options |= {"inner_tolerance": inner_tolerance, "normalize": normalize, "restarts": restarts, "seed": seed}
    penalties = penalty if isinstance(penalty, tuple | list) else (penalty, penalty)
    named = zip(("source_penalty", "target_penalty"), penalties, strict=True)
    options |= {name: value for name, value in named if value != math.inf}
    if alpha > 0:  # at 0 the clouds may lie in different spaces
        target = _paired(source, target)
    first, second = (
        (
            as_tensor(points, "the points"),
            _for_points(shares, row_labels(points), "weights"),
            _for_points(inner, row_labels(points), "structures"),
        )
        for points, shares, inner in zip((source, target), weights, structures, strict=True)
    )
    factors = None if start is None else [as_tensor(factor, "start") for factor in start]
    with long_call() as progress:
        return LowRankPlan(*_core.low_rank_transport(first, second, factors, options, progress))


def bottleneck_transport(
    source: Array | None = None,
    target: Array | None = None,
    *,
    costs: Array | None = None,
    weights: tuple[Array | None, Array | None] = (None, None),
) -> BottleneckPlan:
    """∞-transport: the plan whose largest Euclidean distance, or whose largest of your own `costs`, is least."""
    labels = (row_labels(source), row_labels(target)) if costs is None else (row_labels(costs), column_labels(costs))
    first, second = (_for_points(shares, own, "weights") for shares, own in zip(weights, labels, strict=True))
    if costs is not None and source is None and target is None:
        return BottleneckPlan(*_core.bottleneck_transport(as_tensor(costs, "costs"), None, first, second))
    if costs is not None or source is None or target is None:
        raise InputError("give either two clouds of points, or costs")
    clouds = as_tensor(source, "source"), as_tensor(_paired(source, target), "target")
    return BottleneckPlan(*_core.bottleneck_transport(*clouds, first, second))
