"""Analyses of one model on one batch, with no run. Each returns the rows that `analyze` stores for a checkpoint.

The model is an `abrupt.Model` or any `nn.Module`.
In place of a batch, tokens or texts stand for predicting each next token.
"""

from collections.abc import Callable, Mapping
from typing import Literal

import torch
from torch import Tensor, nn

from abrupt import _core
from abrupt._calls import default_types
from abrupt._errors import InputError
from abrupt._given import wrap
from abrupt._model import Inputs, Model
from abrupt._tasks import Batch, checked_tensors
from abrupt._values import Row

Relations = Callable[[Batch], Mapping[str, Tensor]]


def _as_batch(model: nn.Module, given: Inputs) -> Batch:
    if isinstance(given, Batch):
        return given
    tokens, _, mask = model._unpack(given) if isinstance(model, Model) else (given, None, None)
    if not isinstance(tokens, Tensor) or tokens.dim() != 2 or tokens.is_floating_point() or tokens.size(1) < 2:
        raise InputError(
            "this needs an abrupt.Batch, or sequences of two tokens or more, each next one of which is a target"
        )
    tokens = tokens.cpu()
    if mask is None:
        return Batch(tokens=tokens[:, :-1], targets=tokens[:, 1:])
    return Batch(tokens=tokens[:, :-1], targets=tokens[:, 1:], weights=mask[:, 1:].float(), attention_mask=mask[:, :-1])


def _in_core(model: nn.Module, given: Inputs) -> tuple[_core.Model, Batch]:
    batch = _as_batch(model, given)
    return (model if isinstance(model, Model) else wrap(model, batch))._in_core(), batch


def _of_dicts(relations: Relations | None) -> Callable[[Row], Mapping[str, Tensor]] | None:
    return None if relations is None else lambda batch: checked_tensors(relations(Batch(**batch)), "relations")


def probes(model: nn.Module, batch: Inputs, targets: Mapping[str, Tensor] | None = None) -> list[Row]:
    """How well a linear map reads each target from each layer. A quarter of the sequences, up to 256, test it."""
    with default_types():
        core_model, data = _in_core(model, batch)
        given = None if targets is None else checked_tensors(targets, "targets")
        return _core.probes(core_model, data, given)


def attention(model: nn.Module, batch: Inputs, relations: Relations | None = None) -> list[Row]:
    """Each head's mean pattern, its kind, and the share of its attention on each kind of key."""
    with default_types():
        return _core.attention(*_in_core(model, batch), _of_dicts(relations))


def ablation(model: nn.Module, batch: Inputs, relations: Relations | None = None) -> list[Row]:
    """The metrics with attention made flat: in all heads, each layer, each head and each kind of head."""
    with default_types():
        return _core.ablation(*_in_core(model, batch), _of_dicts(relations))


def patching(model: nn.Module, batch: Inputs, counterfactual: Inputs | None = None) -> list[Row]:
    """The run on the counterfactual, by default the example before, with each layer taken from the batch's run."""
    with default_types(), torch.no_grad():
        other = None if counterfactual is None else _as_batch(model, counterfactual)
        return _core.patching(*_in_core(model, batch), other)


def circuit(
    model: Model,
    batch: Inputs,
    counterfactual: Inputs | None = None,
    *,
    method: Literal["exact", "attribution", "integrated"] | None = None,
) -> list[Row]:
    """The rise in loss when each edge alone carries its counterfactual value. By default it is exact if affordable."""
    with default_types(), torch.inference_mode(False):
        other = None if counterfactual is None else _as_batch(model, counterfactual)
        return _core.circuit(*_in_core(model, batch), other, method)


def composition(model: Model) -> list[Row]:
    """How much of what each head writes each later head's query, key and value can read, from the weights alone."""
    with default_types():
        return _core.composition(model._in_core())


def direct_attribution(model: Model, batch: Inputs) -> list[Row]:
    """What the embedding, each head, each MLP and the biases add to the answer on the direct path to the readout."""
    with default_types():
        return _core.direct_attribution(*_in_core(model, batch))
