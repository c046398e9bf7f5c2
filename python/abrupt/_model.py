"""A checkpoint's model, with hooks as in TransformerLens."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, NoReturn

import torch

from abrupt import _core
from abrupt._calls import default_types
from abrupt._errors import InputError
from abrupt._figure import Figure
from abrupt._figure_attention import prompt_panels
from abrupt._tasks import Batch
from abrupt._values import Row, listed


class HookName(str):
    """The name of a hook point. It also has what hooks written for TransformerLens ask of their second argument."""

    @property
    def name(self) -> str:
        return str(self)

    def layer(self) -> int:
        return int(self.split(".")[1])


Inputs = torch.Tensor | Batch | str | Sequence[str]
Points = str | Iterable[str] | Callable[[str], bool]
Hook = Callable[..., torch.Tensor | None]
Hooks = Iterable[tuple[Points, Hook]]
CoreHook = Callable[[torch.Tensor, str], torch.Tensor]

# Set by a caller that knows how often it will differentiate. The tuned kernels have only a first derivative.
derivative_order = ContextVar("derivative_order", default=0)


def editing(hook: Hook) -> CoreHook:
    by_keyword = "hook" in inspect.signature(hook).parameters  # so that `partial` can fill those before it

    def edit(activation: torch.Tensor, name: str) -> torch.Tensor:
        own = activation.clone()  # the hook may write into it, and the original may be a view of the weights
        result = hook(own, hook=HookName(name)) if by_keyword else hook(own, HookName(name))
        if not isinstance(result, torch.Tensor | None):
            raise InputError(f"the hook on {name} must return a tensor or None, not {type(result).__name__}")
        return own if result is None else result

    return edit


def _no_tokenizer() -> Any:
    raise InputError("the model has no tokenizer; set model.tokenizer, or give tokens")


class _Names(torch.nn.Module):
    """Stands for a submodule, so that its tensors have their names. It computes nothing."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError("a Model's submodules only hold its tensors; to reach their outputs, use run_with_hooks")

    forward = register_forward_hook = register_forward_pre_hook = register_full_backward_hook = _refuse

    def __getitem__(self, index: int) -> torch.nn.Module:
        return self.get_submodule(str(range(len(self._modules))[index]))


def _owner_of(root: torch.nn.Module, name: str) -> tuple[torch.nn.Module, str]:
    """The submodule that is to hold a tensor, made if need be, and the tensor's name in it."""
    *path, key = name.split(".")
    for part in path:
        children: dict[str, Any] = root._modules  # not add_module, which refuses a name such as "config"
        root = children.setdefault(part, _Names())
    return root, key


class Model(torch.nn.Module):
    """What `Run.model_at` and `load` give. It reads tokens [batch, position], a `Batch`, or text if it has a tokenizer.

    It starts in evaluation mode, and its parameters require no gradients until you call `requires_grad_()`.
    Hook points are chosen by a pattern in which `*` is any text, by a list of those, or by a test of their names.
    """

    def __init__(
        self,
        model: _core.Model,
        config: Row,
        find_tokenizer: Callable[[], Any] = _no_tokenizer,
        step: int | None = None,
    ) -> None:
        super().__init__()
        self._model, self._find_tokenizer = model, find_tokenizer
        self._tokenizer: Any = None
        self.config = config
        """The `model` of its config."""
        self.step = step
        """That of its checkpoint, if it is one."""
        self._places: dict[str, tuple[dict[str, Any], str]] = {}  # where each tensor is now, whatever has replaced it
        self._parameter_names = list(model.parameters())
        aliases = model.aliases()
        for name, tensor in (model.parameters() | model.stored_tensors()).items():
            value = torch.nn.Parameter(tensor, requires_grad=False) if name in aliases else tensor
            for alias in (name, *aliases.get(name, ())):
                owner, key = _owner_of(self, alias)
                table: dict[str, Any] = owner._parameters if name in aliases else owner._buffers
                table[key] = value
                self._places.setdefault(name, (table, key))
        self.eval()

    def __repr__(self) -> str:
        return f"<abrupt.Model of {sum(weight.numel() for weight in self.weights.values()):,} weights>"

    @property
    def weights(self) -> Mapping[str, torch.Tensor]:
        """The model's own tensors by name: write into them, or make them require gradients."""
        tensors = self._tensors()
        return MappingProxyType({name: tensors[name] for name in self._parameter_names})

    def hook_names(self, points: Points = "*") -> list[str]:
        """The names of the hook points. A test is also asked about those of the norms. Choosing none is an error."""
        if callable(points):
            names = list(filter(points, self._model.all_hook_points()))
        else:
            names = [name for pattern in listed(points) for name in self._model.hook_names(pattern)]
        if not names:
            raise InputError(f"no hook point is chosen by {points!r:.80}; hook_names(lambda name: True) lists them all")
        return names

    def forward(self, inputs: Inputs) -> torch.Tensor:
        """The outputs, [batch, position, output]."""
        return self._forward(inputs, [])

    def run_with_hooks(self, inputs: Inputs, fwd_hooks: Hooks = ()) -> torch.Tensor:
        """The outputs under `hook(activation, name)`, which returns a new activation, or changes it in place."""
        return self._forward(inputs, self._edits(fwd_hooks))

    def run_with_cache(
        self, inputs: Inputs, names_filter: Points = "*", fwd_hooks: Hooks = ()
    ) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        """The outputs, and the activations by the names of their hook points, after any hooks have edited them."""
        cache: dict[str, torch.Tensor] = {}

        of_weights = {weight.untyped_storage().data_ptr() for weight in self.weights.values()}

        def keep(activation: torch.Tensor, name: str) -> torch.Tensor:
            is_weight = activation.untyped_storage().data_ptr() in of_weights
            return cache.setdefault(name, activation.clone() if is_weight else activation)

        recorders = [(name, keep) for name in self.hook_names(names_filter)]
        return self._forward(inputs, [*self._edits(fwd_hooks), *recorders]), cache

    def path_patch(self, inputs: Inputs, counterfactual: Inputs, edges: Iterable[tuple[str, str]]) -> torch.Tensor:
        """The outputs when each edge carries its counterfactual value. An edge is a writer and a reader, by name."""
        with default_types():
            return _core.patch_paths(self._in_core(), self._inputs(inputs), self._inputs(counterfactual), list(edges))

    def generate(self, prompts: torch.Tensor | str, count: int, fwd_hooks: Hooks = ()) -> torch.Tensor:
        """The `count` tokens with which a causal model goes on, by greedy decoding, as [batch, count]."""
        tokens = self.to_tokens(prompts) if isinstance(prompts, str) else prompts
        if not isinstance(tokens, torch.Tensor):
            raise InputError(f"generate takes one text or a tensor of tokens, not a {type(tokens).__name__}")
        with default_types():
            return self._in_core().generate(tokens, count, self._edits(fwd_hooks))

    @property
    def tokenizer(self) -> Any:
        """The `tokenizers.Tokenizer` that came with an imported model. You may set another."""
        if self._tokenizer is None:
            self._tokenizer = self._find_tokenizer()
        return self._tokenizer

    @tokenizer.setter
    def tokenizer(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def to_tokens(self, text: str | Sequence[str]) -> torch.Tensor:
        """[text, position], with the special tokens that the tokenizer adds. Several texts must be equally long."""
        texts = listed(text) if isinstance(text, Iterable) else []
        if not texts or not all(isinstance(one, str) for one in texts):
            raise InputError(f"to_tokens takes a text or a list of texts, but got {text!r:.60}")
        rows = [self.tokenizer.encode(one).ids for one in texts]
        if len(lengths := set(map(len, rows))) > 1:
            raise InputError(
                f"the texts have from {min(lengths)} to {max(lengths)} tokens, so they do not fit one tensor; "
                "give the texts themselves to the model, which pads and masks them"
            )
        return torch.tensor(rows, dtype=torch.int64)

    def to_string(self, tokens: torch.Tensor) -> str:
        return str(self.tokenizer.decode(tokens.flatten().tolist(), skip_special_tokens=False))

    def to_str_tokens(self, text: str | torch.Tensor) -> list[str]:
        """Each token of one text, or of a tensor of tokens, as its own string."""
        tokens = self.to_tokens(text) if isinstance(text, str) else text
        return [self.to_string(token) for token in tokens.flatten()]

    def attention_figure(self, prompt: str | torch.Tensor, layer: int | None = None) -> Figure:
        """Each head's pattern on one text or one sequence of tokens, in every layer or in one."""
        tokens = self.to_tokens(prompt) if isinstance(prompt, str) else prompt
        if not isinstance(tokens, torch.Tensor) or not tokens.dim() or not 0 < tokens.numel() == tokens.size(-1):
            raise InputError(f"attention_figure takes one text or one sequence of tokens, but got {prompt!r:.60}")
        points = {HookName(name).layer(): name for name in self.hook_names("blocks.*.attn.hook_pattern")}
        if layer is not None and layer not in points:
            raise InputError(f"layer is {layer!r}, but the layers with attention are {list(points)}")
        points = points if layer is None else {layer: points[layer]}
        with torch.no_grad():
            _, cache = self.run_with_cache(tokens.reshape(1, -1), list(points.values()))
        try:
            labels = self.to_str_tokens(tokens)
        except InputError:  # the model has no tokenizer
            labels = [str(token) for token in tokens.flatten().tolist()]
        panels = prompt_panels(labels, {number: cache[name][0] for number, name in points.items()})
        return Figure(lambda: panels)

    def _in_core(self, order: int = 0) -> _core.Model:
        """The core's model on the present tensors, with kernels that have a derivative of this order."""
        return self._model.with_tensors(self._tensors(), order)

    def _tensors(self) -> dict[str, torch.Tensor]:
        return {name: table[key] for name, (table, key) in self._places.items()}

    def _edits(self, hooks: Hooks) -> list[tuple[str, CoreHook]]:
        return [(name, editing(hook)) for points, hook in hooks for name in self.hook_names(points)]

    def _forward(self, inputs: Inputs, hooks: list[tuple[str, CoreHook]]) -> torch.Tensor:
        given = self._inputs(inputs)
        features = inputs.features if isinstance(inputs, Batch) else inputs
        differentiated = any(getattr(one, "requires_grad", False) for one in (*self.weights.values(), features))
        order = derivative_order.get() or (2 if differentiated else 0)  # autograd's user may differentiate twice
        with default_types():
            return self._in_core(order).forward(given, hooks)

    def _inputs(self, inputs: Inputs) -> _core.Inputs:
        labels = {}
        if isinstance(inputs, Batch):
            labels = {"targets": inputs.targets} | {f"group {name}": one for name, one in inputs.groups.items()}
            labels |= {} if inputs.weights is None else {"weights": inputs.weights}
        seed = int(torch.randint(2**62, ())) if self.training else None
        return _core.Inputs(*self._unpack(inputs), labels, seed)

    def _unpack(self, inputs: Inputs) -> tuple[torch.Tensor | None, torch.Tensor | None, torch.Tensor | None]:
        """Tokens, features and attention mask."""
        if isinstance(inputs, Batch):
            return inputs.tokens, inputs.features, inputs.attention_mask
        if isinstance(inputs, torch.Tensor):
            return (None, inputs, None) if inputs.is_floating_point() and inputs.dim() == 3 else (inputs, None, None)
        texts = listed(inputs)
        if not texts or not all(isinstance(text, str) for text in texts):
            raise InputError(f"a model reads a tensor, a Batch or text, but got {inputs!r:.60}")
        rows = [self.to_tokens(text)[0] for text in texts]
        tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
        return tokens.clamp(min=0), None, tokens >= 0 if (tokens < 0).any() else None
