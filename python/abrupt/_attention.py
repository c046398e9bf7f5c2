"""Reaching the scores and patterns of a module's attention, however it computes them."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

# Gets the name of a point inside a block, such as "attn.hook_pattern", and returns the activation to go on with.
See = Callable[[str, Tensor], Tensor]

MASKED_SCORE = -9e3  # modules mask with −∞, with the least float, or with −1e9 or −1e4
SOFTMAXES = (F.softmax, torch.softmax, Tensor.softmax)


def _additive(mask: Tensor, visible: bool, like: Tensor) -> Tensor:
    """The mask as offsets to add to the scores. A boolean mask has the value `visible` where attention may look."""
    if mask.is_floating_point():
        return mask
    return torch.zeros_like(mask, dtype=like.dtype).masked_fill(mask != visible, -math.inf)


def _pattern(see: See, scores: Tensor, softmax: Callable[[Tensor], Tensor]) -> Tensor:
    """The pattern, after the hooks on it and on the scores. A key that the module has masked stays hidden."""
    hidden = scores <= MASKED_SCORE
    own = softmax(torch.where(hidden, scores, see("attn.hook_attn_scores", scores)))
    edited = see("attn.hook_pattern", own)
    kept = edited.masked_fill(hidden & (own == 0), 0)
    total, kept_total = edited.sum(-1, keepdim=True), kept.sum(-1, keepdim=True)
    has_lost = (kept != edited).any(-1, keepdim=True)
    is_empty = kept_total == 0
    return torch.where(has_lost, torch.where(is_empty, own, kept * total / kept_total.masked_fill(is_empty, 1)), edited)


def _attend(
    see: See,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """The definition of `scaled_dot_product_attention`."""
    if enable_gqa:
        key, value = (shared.repeat_interleave(query.size(-3) // shared.size(-3), -3) for shared in (key, value))
    scores = query @ key.mT * (query.size(-1) ** -0.5 if scale is None else scale)
    if is_causal:
        scores = scores + _additive(scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril(), True, scores)
    if attn_mask is not None:
        scores = scores + _additive(attn_mask, True, scores)
    # This softmax gives zeros where a query sees no key, as the fused operation does.
    pattern = _pattern(see, scores, lambda edited: torch.ops.aten._safe_softmax(edited, -1))
    return F.dropout(pattern, dropout_p) @ value


def _attend_multi_head(see: See, given: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
    """The definition of `multi_head_attention_forward`, whose tensors are [position, batch, width]."""
    heads, (length, batch, _) = given["num_heads"], given["query"].shape
    separate = [given[f"{letter}_proj_weight"] for letter in "qkv"]
    weights = separate if given["use_separate_proj_weight"] else given["in_proj_weight"].chunk(3)
    biases = [None] * 3 if given["in_proj_bias"] is None else given["in_proj_bias"].chunk(3)
    query, key, value = (
        F.linear(given[name], weight, bias).view(length, batch, heads, -1).permute(1, 2, 0, 3)
        for name, weight, bias in zip(("query", "key", "value"), weights, biases, strict=True)
    )
    mask = query.new_zeros(length, length)
    if (shared := given["attn_mask"]) is not None:
        mask = _additive(shared if shared.dim() == 2 else shared.view(batch, heads, length, length), False, query)
    if (padding := given["key_padding_mask"]) is not None:
        mask = mask + _additive(padding[:, None, None], False, query)

    seen: dict[str, Tensor] = {}
    dropout = given["dropout_p"] if given["training"] else 0.0
    mixed = _attend(lambda point, tensor: seen.setdefault(point, see(point, tensor)), query, key, value, mask, dropout)
    mixed = see("attn.hook_z", mixed.transpose(1, 2))
    output = see("hook_attn_out", F.linear(mixed.flatten(2), given["out_proj_weight"], given["out_proj_bias"]))
    pattern = seen["attn.hook_pattern"].mean(1) if given["average_attn_weights"] else seen["attn.hook_pattern"]
    return output.transpose(0, 1), pattern if given["need_weights"] else None


class AttentionMode(TorchFunctionMode):
    """Counts the self-attention computations in a forward pass. Where `see_for(index)` returns a hook, the computation
    is replaced by an unfused version that passes its activations through the hook.
    """

    def __init__(self, batch: int, length: int, see_for: Callable[[int], See | None]) -> None:
        super().__init__()
        self.batch, self.length, self.see_for = batch, length, see_for
        self.count = 0
        self.paused = False  # while a hook runs, whose own operations are not the module's

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        definition = None if self.paused else self._definition(func, args, kwargs)
        if definition is None:
            return func(*args, **kwargs)
        see = self.see_for(self.count)
        self.count += 1
        return func(*args, **kwargs) if see is None else definition(see)

    def _definition(self, func: Any, args: Any, kwargs: Any) -> Callable[[See], Any] | None:
        """If the call is self-attention, a function that computes it unfused with a given hook; otherwise None."""

        def by_head(see: See) -> See:  # batch and head may be one axis
            return lambda point, tensor: see(point, tensor.reshape(self.batch, -1, *tensor.shape[-2:])).reshape_as(
                tensor
            )

        if func is F.scaled_dot_product_attention:
            query, key = (*args, *(kwargs[name] for name in ("query", "key") if name in kwargs))[:2]
            if self._are_scores((*query.shape[:-1], key.size(-2))):
                return lambda see: _attend(by_head(see), *args, **kwargs)
        elif func is F.multi_head_attention_forward:
            bound = inspect.signature(func).bind(*args, **kwargs)
            bound.apply_defaults()
            given = bound.arguments
            adds_keys = given["add_zero_attn"] or given["bias_k"] is not None or given["static_k"] is not None
            if not adds_keys and given["query"].shape[:-1] == given["key"].shape[:-1] == (self.length, self.batch):
                return lambda see: _attend_multi_head(see, given)
        elif func in SOFTMAXES and args and self._are_scores(args[0].shape):
            if (args[1] if len(args) > 1 else kwargs.get("dim")) in (-1, args[0].dim() - 1):
                return lambda see: _pattern(by_head(see), args[0], lambda edited: func(edited, *args[1:], **kwargs))
        return None

    def _are_scores(self, shape: tuple[int, ...]) -> bool:
        is_square = len(shape) in (3, 4) and shape[-1] == shape[-2] == self.length
        return is_square and (shape[0] == self.batch if len(shape) == 4 else shape[0] % self.batch == 0)
