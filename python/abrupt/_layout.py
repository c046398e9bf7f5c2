"""Where a module has its blocks, hidden states and heads, under the names that the analyses know."""

import fnmatch
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from abrupt._errors import InputError
from abrupt._trace import Call, Trace
from abrupt._values import Row, listed


@dataclass(frozen=True, kw_only=True)
class Declared:
    """What the user says of a layout. Submodules go by names, in which `*` is any text between two dots."""

    blocks: str | Sequence[str] = ()
    output_projections: str | Sequence[str] = ()
    heads: int | None = None


@dataclass(frozen=True)
class Site:
    """A hook point at a submodule's input or output."""

    submodule: str
    at_input: bool = False
    heads: int = 0
    """If not 0, the last axis is shown as [head, head width]."""
    positions_first: bool = False
    """Whether the module has [position, batch, …] there."""


@dataclass
class AttentionLayer:
    attentions: list[int]
    """Indices into `Trace.attentions`: one for the layer, or one for each head."""
    heads: int
    projection: Call | None


@dataclass
class Block:
    """One submodule, or neighbouring ones that hold one attention between them."""

    calls: list[Call]

    def holds(self, time: int) -> bool:
        return self.calls[0].start <= time < self.calls[-1].end

    def owner_of(self, parameter: str) -> Call | None:
        return next((call for call in self.calls if _is_inside(parameter, call.name)), None)


def _is_linear(call: Call) -> bool:
    weight = getattr(call.module, "weight", None)
    return isinstance(weight, Tensor) and weight.dim() == 2 and not isinstance(call.module, nn.Embedding)


def _is_norm(module: nn.Module) -> bool:
    return "norm" in type(module).__name__.lower() and not list(module.children())


def _is_inside(name: str, parent: str) -> bool:
    return name.startswith(parent + ".")


class Layout:
    """Inferred from a trace on an input of `size` (batch, length). The two must differ, to tell the axes apart."""

    def __init__(
        self, module: nn.Module, trace: Trace, declared: Declared, size: tuple[int, int], tokens: Tensor | None
    ) -> None:
        self.module, self.trace, self.size, self.tokens = module, trace, size, tokens
        counts = Counter(call.name for call in trace.calls)
        self.single_calls = [call for call in trace.calls if counts[call.name] == 1]
        self.attention_layers = self._declared_attention(declared) or self._find_attention()
        self.blocks = self._joined(self._named("blocks", declared.blocks) or self._find_blocks())

        self.sites: dict[str, Site] = {}
        self.attention_points: dict[str, int] = {}
        """For each hook point inside an attention computation, the computation's index in `Trace.attentions`."""
        self._times: dict[str, int] = {}
        for call in trace.calls:
            if call.output is not None and call.output.is_floating_point() and call.name not in self.sites:
                self.sites[call.name], self._times[call.name] = Site(call.name), call.end
        self.state_points = self._add_blocks() or self._states_without_blocks()
        self._add_attention()
        self.hook_points = sorted(self._times, key=self._times.__getitem__)
        last_state = self.blocks[-1].calls[-1].output if self.blocks else None
        norms = (call.name for call in self.single_calls if _is_norm(call.module) and call.input is last_state)
        self.final_norm = next(norms, None)

    def description(self) -> Row:
        """The layout as the dict that the C++ core reads."""
        mixed = [f"blocks.{layer}.attn.hook_z" for layer in range(len(self.attention_layers))]
        heads = {layer.heads for layer in self.attention_layers}
        width = _width(self.blocks[0].calls[0]) if self.blocks else 0
        in_blocks = (call.output for call in self.trace.calls if any(block.holds(call.start) for block in self.blocks))
        sizes = {
            "layers": max(len(self.blocks), len(self.attention_layers)),
            "width": width,
            "mlp_width": max(
                (output.size(-1) for output in in_blocks if output is not None and output.dim()), default=0
            ),
            "heads": min(heads) if len(heads) == 1 else 0,
            "head_width": 0,
        }
        parameters = self._parameters()
        tables = [one for one in parameters if one["component"] == "token_embedding" and one["role"] == "embedding"]
        return {
            "hook_points": self.hook_points,
            "state_points": self.state_points,
            "patch_points": mixed if mixed and set(mixed) <= set(self.hook_points) else self.state_points,
            "sizes": sizes,
            "parameters": parameters,
            "token_embedding": tables[0]["name"] if tables else None,
        }

    def _is_state(self, tensor: Tensor | None) -> bool:
        is_real = tensor is not None and tensor.is_floating_point() and tensor.dim() == 3
        return tensor is not None and is_real and tuple(tensor.shape[:2]) in (self.size, self.size[::-1])

    def _named(self, option: str, patterns: str | Sequence[str]) -> list[Call]:
        def fits(name: str, pattern: str) -> bool:
            return name.count(".") == pattern.count(".") and fnmatch.fnmatchcase(name, pattern)

        chosen = [call for call in self.single_calls if any(fits(call.name, one) for one in listed(patterns))]
        for pattern in listed(patterns):
            if not any(fits(call.name, pattern) for call in chosen):
                names = ", ".join(call.name for call in self.single_calls[:40])
                raise InputError(f"{option} names {pattern}, but these are the submodules that run once: {names}")
        for call in chosen:
            if not (self._is_state(call.input) and self._is_state(call.output)):
                raise InputError(f"{option} names {call.name}, which does not take and give [batch, position, width]")
        return chosen

    def _find_blocks(self) -> list[Call]:
        """A group of residual submodules with weight matrices, whose names differ only in their numbers and which
        together contain all attention. Prefers a group with numbered names, and then the one with most parameters.
        """
        groups: dict[str, list[Call]] = defaultdict(list)
        for call in self.single_calls:
            adds = any(call.holds(time) and term is call.input for time, term in self.trace.sums)
            has_matrix = any(parameter.dim() == 2 and parameter.requires_grad for parameter in call.module.parameters())
            if (
                adds
                and has_matrix
                and list(call.module.children())
                and self._is_state(call.input)
                and self._is_state(call.output)
            ):
                groups[re.sub(r"\d+", "*", call.name)].append(call)

        def holds_all_attention(name: str) -> bool:
            return all(any(call.holds(one.time) for call in groups[name]) for one in self.trace.attentions)

        def rank(name: str) -> tuple[bool, int]:
            return "*" in name, sum(
                parameter.numel() for call in groups[name] for parameter in call.module.parameters()
            )

        return groups[max(filter(holds_all_attention, groups), key=rank, default="")]

    def _joined(self, calls: list[Call]) -> list[Block]:
        """A submodule with no attention joins its neighbour, so that attention layer i lies in block i."""
        ends = [self._end_of(layer) for layer in self.attention_layers]
        blocks: list[Block] = []
        for call in calls:
            begins = any(map(call.holds, ends)) and any(map(blocks[-1].holds, ends)) if blocks else True
            if begins or not ends:
                blocks.append(Block([]))
            blocks[-1].calls.append(call)
        return blocks

    def _end_of(self, layer: AttentionLayer) -> int:
        return layer.projection.start if layer.projection else self.trace.attentions[layer.attentions[-1]].time

    def _is_added(self, call: Call) -> bool:
        """Whether the call's output is added, unchanged, to another tensor, as in a residual connection."""
        output = call.output
        return output is not None and any(term.data_ptr() == output.data_ptr() for _, term in self.trace.sums)

    def _declared_attention(self, declared: Declared) -> list[AttentionLayer]:
        projections = self._named("output_projections", declared.output_projections)
        layers = []
        for call in projections:
            heads = declared.heads or sum(self.trace.attentions[index].heads for index in call.attentions)
            if call.input is None or heads < 1 or call.input.size(-1) % heads:
                raise InputError(f"declare heads as a number that divides the width of the input of {call.name}")
            layers.append(AttentionLayer(sorted(call.attentions), heads, call))
        return layers

    def _find_attention(self) -> list[AttentionLayer]:
        """An output projection is the first linear map that reads the results of attention."""
        layers: list[AttentionLayer] = []
        for index in range(len(self.trace.attentions)):
            if any(index in layer.attentions for layer in layers):
                continue
            readers = (call for call in self.trace.calls if index in call.attentions and _is_linear(call))
            projection = next(readers, None)
            together = sorted(projection.attentions) if projection else [index]
            heads = sum(self.trace.attentions[one].heads for one in together)
            is_usable = any(call is projection for call in self.single_calls)
            if projection and not (is_usable and self._is_state(projection.input) and _width(projection) % heads == 0):
                projection = None
            layers.append(AttentionLayer(together, heads, projection))
        return layers

    def _add(self, point: str, call: Call, at_input: bool = False, heads: int = 0) -> str:
        tensor = call.input if at_input else call.output
        if point not in self.sites and tensor is not None:  # the module's own point of that name wins
            self.sites[point] = Site(call.name, at_input, heads, tuple(tensor.shape[:2]) != self.size)
            self._times[point] = call.start if at_input else call.end
        return point

    def _add_blocks(self) -> list[str]:
        """Returns the points of the hidden states."""
        states, output = [], []
        for layer, block in enumerate(self.blocks):
            first, last = block.calls[0], block.calls[-1]
            ends_in_norm = any(_is_norm(call.module) and call.output is last.output for call in self.trace.calls)
            states.append(self._add(f"blocks.{layer}.hook_resid_pre", first, at_input=True))
            output = [self._add(f"blocks.{layer}.hook_{'normalized_' * ends_in_norm}resid_post", last)]
            linears = (call for call in reversed(self.single_calls) if block.holds(call.start) and _is_linear(call))
            mlp = next((call for call in linears if not self._is_of_attention(call)), None)
            if mlp and self._is_state(mlp.output) and self._is_added(mlp):
                self._add(f"blocks.{layer}.hook_mlp_out", mlp)
        return states + output

    def _states_without_blocks(self) -> list[str]:
        leaves = [
            call for call in self.single_calls if not list(call.module.children()) and self._is_state(call.output)
        ]
        return [
            call.name for call in leaves[:-1] if call.output is not None and tuple(call.output.shape[:2]) == self.size
        ]

    def _add_attention(self) -> None:
        for index, layer in enumerate(self.attention_layers):
            prefix = f"blocks.{index}."
            if len(layer.attentions) == 1:
                attention = self.trace.attentions[layer.attentions[0]]
                own_projection = ["attn.hook_z", "hook_attn_out"] if attention.width else []
                for point in ["attn.hook_attn_scores", "attn.hook_pattern", *own_projection]:
                    if prefix + point not in self.sites:
                        self.attention_points[prefix + point] = layer.attentions[0]
                        self._times[prefix + point] = attention.time
            if layer.projection:
                self._add(prefix + "attn.hook_z", layer.projection, at_input=True, heads=layer.heads)
            if layer.projection and self._is_added(layer.projection):
                self._add(prefix + "hook_attn_out", layer.projection)

    def _is_of_attention(self, call: Call) -> bool:
        """Whether a call lies in the submodule that computes its block's attention or, if there is no such submodule,
        comes before that attention has ended.
        """
        for layer in self.attention_layers:
            end = self._end_of(layer)
            block = next((block for block in self.blocks if block.holds(call.start) and block.holds(end)), None)
            if block is None:
                continue
            inner = (one for one in self.trace.calls if block.holds(one.start) and [one] != block.calls)
            holder = next((one for one in inner if one.holds(end) and list(one.module.parameters())), None)
            if (holder is call or holder.holds(call.start)) if holder else call.start <= end:
                return True
        return False

    def _parameters(self) -> list[Row]:
        """A row for each trained parameter. A tied parameter is listed once, with its other names as aliases."""
        names: dict[nn.Parameter, list[str]] = defaultdict(list)
        for name, parameter in self.module.named_parameters(remove_duplicate=False):
            if parameter.requires_grad and parameter.numel():
                names[parameter].append(name)
        rows = []
        for parameter, (name, *aliases) in names.items():
            components = [self._component(one) for one in (name, *aliases)]
            component = "token_embedding" if "token_embedding" in components else components[0]
            layer = next((index for index, block in enumerate(self.blocks) if block.owner_of(name)), None)
            if not self.blocks and component in ("attention", "mlp"):
                # A matrix rule such as SWAN updates only parameters that have a layer.
                layer = int((re.findall(r"\d+", name) or [0])[0])
            is_table = isinstance(self.module.get_submodule(name.rpartition(".")[0]), nn.Embedding)
            is_matrix = parameter.dim() == 2 and not is_table and component != "position_embedding"
            role = "vector" if parameter.dim() < 2 else "matrix" if is_matrix else "embedding"
            row = {"name": name, "aliases": aliases, "shape": list(parameter.shape) or [1]}
            rows.append(row | {"component": component, "role": role, "layer": layer})
        return rows

    def _reads_tokens(self, call: Call) -> bool:
        if self.tokens is None or call.input is None:
            return False
        return torch.equal(call.input, self.tokens) or torch.equal(call.input, self.tokens.t())

    def _component(self, parameter: str) -> str:
        owner_name = parameter.rpartition(".")[0]
        owner = self.module.get_submodule(owner_name)
        call = next((call for call in self.trace.calls if call.module is owner), None)
        block = next(filter(None, (block.owner_of(parameter) for block in self.blocks)), None)
        own_name = parameter.removeprefix(block.name if block else "").lower()
        is_named_attention = "attn" in own_name or "attention" in own_name or "proj_weight" in own_name
        if _is_norm(owner):
            return "norms"
        if block:
            return "attention" if is_named_attention or (call and self._is_of_attention(call)) else "mlp"
        if isinstance(owner, nn.Embedding):
            return "token_embedding" if call and self._reads_tokens(call) else "position_embedding"
        if "pos" in own_name:
            return "position_embedding"
        if self.blocks:
            return "token_embedding" if call and call.end < self.blocks[0].calls[0].start else "readout"
        if call and call is next((other for other in reversed(self.trace.calls) if _is_linear(other)), None):
            return "readout"
        return "attention" if is_named_attention else "mlp"


def _width(call: Call) -> int:
    return 0 if call.input is None else call.input.size(-1)
