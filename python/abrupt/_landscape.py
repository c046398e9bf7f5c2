"""Measurements of any PyTorch loss around the present values of its parameters, which they leave as they were."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from abrupt import _core
from abrupt._errors import InputError
from abrupt._values import Row

Loss = Callable[[], Tensor] | Callable[[int], Tensor]
Parameters = Tensor | Iterable[Tensor]


@contextmanager
def _with_gradients() -> Iterator[None]:
    with torch.inference_mode(False), torch.enable_grad():
        yield


def _trained(parameters: Parameters) -> list[Tensor]:
    """Each once, without the frozen ones."""
    given = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    if wrong := [parameter for parameter in given if not isinstance(parameter, Tensor)]:
        raise InputError(f"parameters must be tensors, such as module.parameters(), but one is {wrong[0]!r:.60}")
    return list({id(parameter): parameter for parameter in given if parameter.requires_grad}.values())


def _by_batch(loss: Callable[..., Tensor]) -> Callable[[int], Tensor]:
    if isinstance(loss, Tensor) or not callable(loss):
        raise InputError("loss must be a function that computes the loss, such as lambda: criterion(model(x), y)")
    arguments = [] if inspect.isbuiltin(loss) else inspect.signature(loss).parameters.values()
    takes_batch = any(one.default is one.empty and one.kind <= one.POSITIONAL_OR_KEYWORD for one in arguments)

    def call(batch: int) -> Tensor:
        value = loss(batch) if takes_batch else loss()
        if not isinstance(value, Tensor):
            raise InputError(f"loss must return a tensor, but returned {value!r:.60}")
        return value

    return call


def curvature(
    loss: Callable[[], Tensor],
    parameters: Parameters,
    *,
    steps: int = 200,
    tolerance: float = 1e-3,
    trace_probes: int = 32,
    density_probes: int = 4,
    density_steps: int = 40,
    seed: int = 0,
) -> Row:
    """The Hessian's `top` and `bottom` eigenvalue, `trace` and spectral `density`, with their errors.

    `loss()` is called once. With 0 probes the trace or the density is left out.
    """
    options = {"steps": steps, "tolerance": tolerance, "trace_probes": trace_probes, "seed": seed}
    options |= {"density_probes": density_probes, "density_steps": density_steps}
    with _with_gradients(), sdpa_kernel(SDPBackend.MATH):  # fused attention has no second derivative
        return _core.curvature(_by_batch(loss), _trained(parameters), options)


def learning_coefficient(
    loss: Loss,
    parameters: Parameters,
    *,
    step_size: float = 3e-4,
    nbeta: float = 30,
    localization: float = 100,
    chains: int = 4,
    draws: int = 200,
    seed: int = 0,
) -> Row:
    """The local `learning_coefficient` by SGLD, with its standard error and the chains' `traces`.

    `loss(i)` is the loss on batch i, the same batch whenever it is asked for; a loss on all data needs no argument.
    Only `parameters` move. The first half of the `draws` is discarded.
    """
    options = {"nbeta": nbeta, "localization": localization, "chains": chains, "draws": draws, "seed": seed}
    with _with_gradients():
        return _core.learning_coefficient(_by_batch(loss), _trained(parameters), options | {"step_size": step_size})


def calibrate_sgld(
    loss: Loss,
    parameters: Parameters,
    *,
    nbeta: float = 30,
    localization: float = 100,
    chains: int = 2,
    draws: int = 200,
    seed: int = 0,
) -> Row:
    """The largest `step_size` whose estimate the next smaller one has `confirmed`, or else the closest to that."""
    options = {"nbeta": nbeta, "localization": localization, "chains": chains, "draws": draws, "seed": seed}
    with _with_gradients():
        return _core.calibrate_sgld(_by_batch(loss), _trained(parameters), options)


def gradient_noise(loss: Loss, parameters: Parameters, batch_size: int = 1, *, batches: int = 64) -> Row:
    """The gradient's `noise_scale`: in examples if you give their number in a batch, and else in batches.

    `loss(i)`, or `loss()`, is the mean loss on a batch that is drawn independently of the others.
    """
    with _with_gradients():
        return _core.gradient_noise(_by_batch(loss), _trained(parameters), batch_size, batches)
