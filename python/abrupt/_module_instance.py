"""Calling a user's module, with the library's tensors swapped in for its parameters and buffers."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from abrupt._errors import InputError
from abrupt._trace import first_tensor

# The classes that answer only at the last position unless they get targets, as nanoGPT does.
_answers_all_given_targets: dict[type, bool] = {}


def call_module(module: nn.Module, tokens: Tensor | None, features: Tensor | None, mask: Tensor | None) -> Tensor:
    """The module's outputs, [batch, position, output]."""
    first = features if tokens is None else tokens
    if first is None:
        raise InputError("a batch needs tokens or features")
    named = {"features": None if tokens is None else features, "attention_mask": mask}
    if mask is None and _arguments_of(type(module).forward).get("attention_mask") is inspect.Parameter.empty:
        named["attention_mask"] = first.new_ones(first.shape[:2], dtype=torch.bool)
    if _answers_all_given_targets.get(type(module)):
        named["targets"] = first.new_zeros(first.shape[:2], dtype=torch.int64)
    result = module(first, **{name: value for name, value in named.items() if value is not None})
    outputs = first_tensor(getattr(result, "logits", result))
    if outputs is not None and outputs.dim() == 2:  # of one position, or of one number at each
        outputs = outputs.unsqueeze(1 if first.size(1) == 1 else 2)
    if outputs is not None and outputs.dim() == 3 and outputs.shape[:2] == first.shape[:2]:
        return outputs
    if "targets" in _arguments_of(type(module).forward) and "targets" not in named:
        _answers_all_given_targets[type(module)] = True
        return call_module(module, tokens, features, mask)
    given = type(result).__name__ if outputs is None else list(outputs.shape)
    raise InputError(
        f"{type(module).__name__} must give outputs [batch, position, output], one for each of the "
        f"{first.size(1)} positions of its input, but gave {given}"
    )


@functools.cache
def _arguments_of(function: Callable[..., object]) -> dict[str, object]:
    """Maps each argument's name to its default, or to `inspect.Parameter.empty`."""
    return {name: one.default for name, one in inspect.signature(function).parameters.items()}


class Instance:
    """A module, and the entries of its parameter and buffer dicts, which `load` overwrites before each call."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        saved, first_names = module.state_dict(), dict[Tensor, str]()
        self.places: list[tuple[dict[str, Any], str, str]] = []  # a table, a key in it, and the stored name
        self.unsaved: list[tuple[dict[str, Any], str]] = []
        for prefix, owner in module.named_modules():
            for table in (owner._parameters, owner._buffers):
                for key, tensor in table.items():
                    name = f"{prefix}.{key}".removeprefix(".")
                    if tensor is not None and name in saved and tensor.numel():
                        self.places.append((table, key, first_names.setdefault(tensor, name)))
                    elif tensor is not None:
                        self.unsaved.append((table, key))
        self.scalars = {name for tensor, name in first_names.items() if tensor.dim() == 0 and tensor.requires_grad}
        self.training: bool | None = None

    def tensors(self) -> dict[str, Tensor]:
        return {name: table[key].detach() for table, key, name in self.places}

    def load(self, tensors: Mapping[str, Tensor], device: torch.device, training: bool) -> None:
        """The tensors stay loaded, since activation checkpointing calls the module again in the backward pass."""
        for table, key, name in self.places:
            table[key] = tensors[name].view(()) if name in self.scalars else tensors[name]
        for table, key in self.unsaved:
            table[key] = table[key].to(device)
        if training != self.training:
            self.training = self.module.train(training).training
