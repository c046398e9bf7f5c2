"""Measurements of any PyTorch loss around the present values of its parameters, which they leave as they were."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd
from torch.nn.modules.module import register_module_forward_pre_hook

from abrupt import _core
from abrupt._errors import InputError
from abrupt._model import derivative_order
from abrupt._values import Row

Loss = Callable[[], Tensor] | Callable[[int], Tensor]
Parameters = Tensor | Iterable[Tensor]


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


def _require_eval_mode(module: torch.nn.Module, _: object) -> None:
    """Dropout would make the loss another function at each call, and batch norm would overwrite its statistics."""
    if module.training and (isinstance(module, _BatchNorm) or isinstance(module, _DropoutNd) and module.p > 0):
        raise InputError(f"the loss runs a {type(module).__name__} in training mode; call module.eval() first")


def _tensors(parameters: Parameters) -> list[Tensor]:
    """Each once."""
    given = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    if wrong := [parameter for parameter in given if not isinstance(parameter, Tensor)]:
        raise InputError(
            "parameters must be tensors, such as module.parameters() or model.weights.values(), "
            f"but one is {wrong[0]!r:.60}"
        )
    return list({id(parameter): parameter for parameter in given}.values())


@contextmanager
def _problem(
    loss: Loss, parameters: Parameters, order: int = 1
) -> Iterator[tuple[Callable[[int], Tensor], list[Tensor]]]:
    """The loss of a batch, with a derivative of this order, and the parameters that are not frozen.

    If all are frozen, as in `model_at`, all are measured.
    """
    by_batch, tensors = _by_batch(loss), _tensors(parameters)
    with ExitStack() as stack, torch.inference_mode(False), torch.enable_grad():
        stack.callback(derivative_order.reset, derivative_order.set(order))
        stack.callback(register_module_forward_pre_hook(_require_eval_mode).remove)
        if tensors and not any(tensor.requires_grad for tensor in tensors):
            tensors = list(filter(torch.is_floating_point, tensors))
            for tensor in tensors:
                stack.callback(tensor.requires_grad_().requires_grad_, False)
            value = by_batch(0)
            slopes = torch.autograd.grad(value.sum(), tensors, allow_unused=True) if tensors and value.grad_fn else ()
            if all(slope is None for slope in slopes):
                raise InputError("there are no parameters that the loss depends on")
        yield by_batch, [tensor for tensor in tensors if tensor.requires_grad]


def curvature(
    loss: Callable[[], Tensor],
    parameters: Parameters,
    *,
    steps: int = 200,
    tolerance: float = 1e-3,
    bottom: bool = True,
    trace_probes: int = 32,
    density_probes: int = 4,
    density_steps: int = 40,
    seed: int = 0,
) -> Row:
    """The Hessian's `top` and `bottom` eigenvalue, `trace` and spectral `density`, with their errors.

    One call of `loss()` gives the Hessian. With 0 probes the trace or the density is left out. The bottom
    eigenvalue takes most of the steps, and `bottom=False` leaves it out.
    """
    options = {"steps": steps, "tolerance": tolerance, "trace_probes": trace_probes, "seed": seed}
    options |= {"density_probes": density_probes, "density_steps": density_steps, "bottom": bottom}
    # PyTorch's fused attention has no second derivative.
    with _problem(loss, parameters, order=2) as problem, sdpa_kernel(SDPBackend.MATH):
        return _core.curvature(*problem, options)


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
    with _problem(loss, parameters) as problem:
        return _core.learning_coefficient(*problem, options | {"step_size": step_size})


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
    with _problem(loss, parameters) as problem:
        return _core.calibrate_sgld(*problem, options)


def gradient_noise(loss: Loss, parameters: Parameters, batch_size: int = 1, *, batches: int = 64) -> Row:
    """The gradient's `noise_scale`: in examples if you give their number in a batch, and else in batches.

    `loss(i)`, or `loss()`, is the mean loss on a batch that is drawn independently of the others.
    """
    with _problem(loss, parameters) as problem:
        return _core.gradient_noise(*problem, batch_size, batches)
