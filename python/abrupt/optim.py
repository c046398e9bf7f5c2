"""Optimizers for a training loop of your own."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal, overload

import torch
from torch.optim.optimizer import ParamsT

from abrupt import _core
from abrupt._arrays import refuse_sharded
from abrupt._calls import default_types
from abrupt._errors import InputError

__all__ = ["SWAN"]

_OPTIONS = (
    *("weight_decay", "row_norm", "norm_before_transpose", "whiten", "iterations", "beta", "sequential"),
    *("whitening", "precision"),
)


class SWAN(torch.optim.Optimizer):
    """Moves each matrix against its gradient, normalised and whitened. It keeps no state.

    Give it the hidden layers' matrices, and give embeddings, the readout, biases and norms to another optimizer. The
    options and their defaults are those of a config's `swan`. Weights in bf16 or fp16 are updated in fp32 and rounded
    stochastically, so that small updates and weight decay count.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        *,
        weight_decay: float = 0,
        row_norm: Literal["rms", "standardize", "none"] = "rms",
        norm_before_transpose: bool = False,
        whiten: bool = True,
        iterations: int | None = None,
        beta: float | None = None,
        sequential: bool = False,
        whitening: Literal["newton_schulz", "diagonal", "quintic", "polar_express"] | None = None,
        precision: Literal["fp32", "bf16"] | None = None,
    ) -> None:
        given = (weight_decay, row_norm, norm_before_transpose, whiten, iterations, beta, sequential)
        options = dict(zip(_OPTIONS, (*given, whitening, precision), strict=True))
        super().__init__(params, {"lr": lr, **_core.swan_options({k: v for k, v in options.items() if v is not None})})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        group = self.param_groups.pop()  # until it has passed
        if not group["lr"] >= 0:
            raise InputError(f"lr is {group['lr']}, but must be at least 0")
        for weight in group["params"]:
            refuse_sharded(weight, "a weight", "SWAN whitens whole matrices, so use DistributedDataParallel")
            if weight.dim() != 2 or not weight.is_floating_point():
                raise InputError(
                    f"SWAN takes real matrices, but got {weight.dtype} of shape {list(weight.shape)}; "
                    "give that to another optimizer"
                )
        _update(group, [])
        self.param_groups.append(group)

    @overload
    def step(self, closure: None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], float]) -> float: ...
    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        for group in self.param_groups:
            by_device = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None and weight.numel():
                    by_device[weight.device].append(weight)
            for weights in by_device.values():
                _update(group, weights)
            group["steps"] = group.get("steps", 0) + 1  # seeds the rounding
        return loss


def _update(group: dict[str, Any], weights: list[Any]) -> None:
    with torch.no_grad(), default_types():
        gradients = [weight.grad.to_dense().float().contiguous() for weight in weights]
        options = {key: group[key] for key in _OPTIONS if key in group}
        _core.swan_step(options, weights, gradients, float(group["lr"]), group.get("steps", 0))
