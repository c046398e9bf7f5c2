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

__all__ = ["SWAN", "SinkGD"]


class _MatrixRule(torch.optim.Optimizer):
    """One of a config's rules that keep no state."""

    _rule: str
    _options: tuple[str, ...]

    def __init__(self, params: ParamsT, lr: float, values: tuple[object, ...]) -> None:
        given = {key: value for key, value in zip(self._options, values, strict=True) if value is not None}
        super().__init__(params, {"lr": lr, **_core.rule_options(self._rule, given)})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        name = type(self).__name__
        super().add_param_group(param_group)
        group = self.param_groups.pop()  # until it has passed
        if not group["lr"] >= 0:
            raise InputError(f"lr is {group['lr']}, but must be at least 0")
        for weight in group["params"]:
            refuse_sharded(weight, "a weight", f"{name} acts on whole matrices, so use DistributedDataParallel")
            if weight.dim() != 2 or not weight.is_floating_point():
                raise InputError(
                    f"{name} takes real matrices, but got {weight.dtype} of shape {list(weight.shape)}; "
                    "give that to another optimizer"
                )
        self._update(group, [])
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
                self._update(group, weights)
            group["steps"] = group.get("steps", 0) + 1  # seeds the rounding
        return loss

    def _update(self, group: dict[str, Any], weights: list[Any]) -> None:
        with torch.no_grad(), default_types():
            gradients = [weight.grad.to_dense().float().contiguous() for weight in weights]
            options = {key: group[key] for key in self._options if key in group}
            _core.rule_step(self._rule, options, weights, gradients, float(group["lr"]), group.get("steps", 0))


class SWAN(_MatrixRule):
    """Moves each matrix against its gradient, normalised and whitened. It keeps no state.

    Give it the hidden layers' matrices, and give embeddings, the readout, biases and norms to another optimizer. The
    options and their defaults are those of a config's `swan`. Weights in bf16 or fp16 are updated in fp32 and rounded
    stochastically, so that small updates and weight decay count.
    """

    _rule = "swan"
    _options = (
        *("weight_decay", "row_norm", "norm_before_transpose", "whiten", "iterations", "beta", "sequential"),
        *("whitening", "precision"),
    )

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
        precision: Literal["fp32", "bf16", "int16"] | None = None,
    ) -> None:
        given = (weight_decay, row_norm, norm_before_transpose, whiten, iterations, beta, sequential)
        super().__init__(params, lr, (*given, whitening, precision))


class SinkGD(_MatrixRule):
    """Moves each matrix against its gradient, with rows and columns normalised in turn. It is used as `SWAN` is."""

    _rule = "sinkgd"
    _options = ("weight_decay", "iterations")

    def __init__(self, params: ParamsT, lr: float = 1e-3, *, weight_decay: float = 0, iterations: int = 5) -> None:
        super().__init__(params, lr, (weight_decay, iterations))
