"""Few bits for weights and activations, with a low-rank correction. 16 bits means no rounding."""

from abrupt import _core
from abrupt._arrays import Array, as_tensor
from abrupt._calls import long_call
from abrupt._run import Run
from abrupt._values import Overrides, PathLike, changes


def quantize(
    run: PathLike,
    out: PathLike,
    step: int | None = None,
    *,
    rank: float = 0.1,
    weight_bits: int = 4,
    activation_bits: int = 4,
    rotate: bool = True,
    gptq: bool = True,
    rounds: int = 1,
    damping: float = 0.01,
    deflate: bool = True,
    examples: int | None = None,
    overrides: Overrides | None = None,
    progress: bool = True,
) -> Run:
    """A run that holds the checkpoint quantized, fitted to `examples` of its training data."""
    options = {"rank": rank, "weight_bits": weight_bits, "activation_bits": activation_bits}
    options |= {"rotate": rotate, "gptq": gptq, "rounds": rounds, "damping": damping, "deflate": deflate}
    with long_call("quantize", progress) as bar:
        _core.quantize(run, out, step, options, examples, changes(overrides), bar)
    return Run(out)


def quantize_matrix(
    weight: Array,
    inputs: Array,
    *,
    rank: float = 0.1,
    weight_bits: int = 4,
    activation_bits: int = 4,
    rotate: bool = True,
    gptq: bool = True,
    rounds: int = 1,
    damping: float = 0.01,
    deflate: bool = True,
) -> _core.QuantizedMatrix:
    """A function that stands in for `inputs @ weight.T`, with its `weight`, `scales`, `left`, `right` and `clip`.

    It `deflates` only if that fits the inputs better than the paper's correction does.
    """
    options = {"rank": rank, "weight_bits": weight_bits, "activation_bits": activation_bits}
    options |= {"rotate": rotate, "gptq": gptq, "rounds": rounds, "damping": damping, "deflate": deflate}
    with long_call():
        return _core.quantize_matrix(as_tensor(weight, "weight"), as_tensor(inputs, "inputs"), options)
