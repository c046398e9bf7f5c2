"""NumPy's arrays, pandas's tables and nested lists, as the solvers take them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from abrupt._errors import InputError

Array = Tensor | ArrayLike | Mapping[str, ArrayLike]


def as_tensor(values: Array, name: str) -> Tensor:
    if isinstance(values, Tensor):
        return values
    try:
        if isinstance(values, Mapping):  # of columns
            values = np.column_stack(list(values.values()))
        kind: Any = np.float32 if getattr(values, "dtype", None) == np.float32 else np.float64
        return torch.from_numpy(np.require(np.asarray(values, dtype=kind), requirements=["C", "W"]))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def refuse_sharded(tensor: Tensor, name: str, advice: str) -> None:
    """A DTensor, such as FSDP's, has no memory of its own for the core to read."""
    if hasattr(tensor, "device_mesh"):
        raise InputError(f"{name} is a DTensor, as FSDP makes them, of which this process has only a shard; {advice}")


def optional_tensor(values: Array | None, name: str) -> Tensor | None:
    return None if values is None else as_tensor(values, name)
