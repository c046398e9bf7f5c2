"""A PyTorch module as the core sees it: a function of weights, inputs and hooks."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from abrupt._attention import AttentionMode, See
from abrupt._digest import digest
from abrupt._errors import InputError
from abrupt._layout import Declared, Layout, Site
from abrupt._seeding import seeded
from abrupt._tasks import TaskInfo
from abrupt._trace import first_tensor, trace, with_first_tensor

# A change of an earlier output by less than this share of the largest output is put down to rounding.
CAUSAL_TOLERANCE = 1e-6


@contextmanager
def _without_fast_path() -> Iterator[None]:
    """In evaluation, PyTorch's own transformer layers would skip their submodules, and so their hooks."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


def call_module(module: nn.Module, tokens: Tensor | None, features: Tensor | None, mask: Tensor | None) -> Tensor:
    """Its outputs, [batch, position, output]."""
    first = features if tokens is None else tokens
    named = {"features": None if tokens is None else features, "attention_mask": mask}
    result = module(first, **{name: value for name, value in named.items() if value is not None})
    outputs = first_tensor(getattr(result, "logits", result))
    if first is None or outputs is None or outputs.shape[:2] != first.shape[:2] or outputs.dim() > 3:
        given = type(result).__name__ if outputs is None else list(outputs.shape)
        raise InputError(f"{type(module).__name__} must give outputs [batch, position, output], but gave {given}")
    return outputs.unsqueeze(2) if outputs.dim() == 2 else outputs


class _Instance:
    """A module, and the places of its tensors, into which each call puts those that it computes with."""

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
        """They stay after the call, since activation checkpointing calls the module again in the backward pass."""
        for table, key, name in self.places:
            table[key] = tensors[name].view(()) if name in self.scalars else tensors[name]
        for table, key in self.unsaved:
            table[key] = table[key].to(device)
        if training != self.training:
            self.training = self.module.train(training).training


class ModuleSource:
    """`build` makes the module anew, with first weights from the global generators."""

    def __init__(self, build: Callable[[], nn.Module], task: TaskInfo, declared: Declared) -> None:
        self._build = build
        self._first_values: tuple[int, dict[str, Tensor]] = (0, {})
        instance = self._new_instance(0)
        self._idle = [instance]  # a hook may call a model of the same source, so there can be several
        self._needs_mask = _requires_mask(instance.module)

        size = (3 if task.positions == 2 else 2, task.positions)
        tokens, features = _random_inputs(task, size, 0)
        with seeded(0), _without_fast_path():
            traced = trace(instance.module.eval(), lambda: self._call(instance, tokens, features, None), *size)
        layout = Layout(instance.module, traced, declared, size, tokens)
        self._sites, self._attention_points, self._final_norm = layout.sites, layout.attention_points, layout.final_norm
        self.description = layout.description()
        self._order = {point: index for index, point in enumerate(layout.hook_points)}

        tensors = instance.tensors()
        self._trained = [parameter["name"] for parameter in self.description["parameters"]]
        if not self._trained:
            raise InputError(f"{type(instance.module).__name__} has no parameter that requires a gradient")
        self.buffers = {name: tensor.clone() for name, tensor in tensors.items() if name not in self._trained}
        classes = dict.fromkeys(type(submodule) for submodule in instance.module.modules())
        self.description |= {"code_version": digest(*classes), "causal": self._is_causal(tensors, task, size)}

    def first_value(self, name: str, seed: int) -> Tensor:
        """The module is built once for all of its tensors, and each is forgotten once it has been asked for."""
        if self._first_values[0] != seed or name not in self._first_values[1]:
            with seeded(seed):  # also keeps other threads out
                self._first_values = (seed, self._new_instance(seed).tensors())
        return self._first_values[1].pop(name)

    def forward(
        self,
        tensors: dict[str, Tensor],
        tokens: Tensor | None,
        features: Tensor | None,
        mask: Tensor | None,
        points: list[str],
        hook: See,
        seed: int | None,
        bf16: bool,
        twice_differentiable: bool,
    ) -> Tensor:
        """`hook` gets the activations at `points`. There is a `seed` in training alone."""
        weight, training = tensors[self._trained[0]], seed is not None
        own = dict(tensors)
        for name in self.buffers:  # evaluation must leave them as they are
            dtype = weight.dtype if own[name].is_floating_point() else own[name].dtype
            own[name] = own[name].to(dtype, copy=not training)
        with ExitStack() as stack:
            stack.enter_context(seeded(seed or 0, weight.device))
            instance = self._idle.pop() if self._idle else self._new_instance(0)
            stack.callback(self._idle.append, instance)
            instance.load(own, weight.device, training)
            stack.enter_context(_without_fast_path())
            if bf16:
                stack.enter_context(torch.autocast(weight.device.type, torch.bfloat16))
            if twice_differentiable:
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            if points and (given := features if tokens is None else tokens) is not None:
                self._add_hooks(stack, instance.module, sorted(points, key=self._order.__getitem__), hook, given)
            outputs = self._call(instance, tokens, features, mask)
            for table, key, name in instance.places if training and self.buffers else ():
                if name in self.buffers and table[key] is not tensors[name]:  # the module put another in its place
                    tensors[name].copy_(table[key].detach())
        return outputs.to(weight.dtype)

    def normalize_last_state(self, state: Tensor, weights: dict[str, Tensor]) -> Tensor:
        if self._final_norm is None:
            return state
        with seeded(0):
            instance = self._idle[-1] if self._idle else self._new_instance(0)
            buffers = {name: tensor.to(state.device, copy=True) for name, tensor in self.buffers.items()}
            instance.load(buffers | weights, state.device, training=False)
            normalized: Tensor = instance.module.get_submodule(self._final_norm)(state)
        return normalized

    def _new_instance(self, seed: int) -> _Instance:
        with seeded(seed), torch.inference_mode(False):
            module = self._build()
            if not isinstance(module, nn.Module):
                raise InputError(f"a model must be a torch.nn.Module, not {type(module).__name__}")
            return _Instance(module.to("cpu").float())

    def _call(self, instance: _Instance, tokens: Tensor | None, features: Tensor | None, mask: Tensor | None) -> Tensor:
        if mask is None and self._needs_mask and (given := features if tokens is None else tokens) is not None:
            mask = given.new_ones(given.shape[:2], dtype=torch.bool)
        return call_module(instance.module, tokens, features, mask)

    def _add_hooks(self, stack: ExitStack, module: nn.Module, points: list[str], hook: See, inputs: Tensor) -> None:
        prefixes = {
            self._attention_points[point]: ".".join(point.split(".")[:2]) + "."
            for point in points
            if point in self._attention_points
        }

        def see(point: str, activation: Tensor) -> Tensor:
            mode.paused = True
            try:
                # Hooks get full precision. The module gets a copy, since it may go on to write into it.
                exact = activation.float() if activation.element_size() < 4 else activation
                return hook(point, exact).to(activation.dtype, copy=True)
            finally:
                mode.paused = False

        def see_for(number: int) -> See | None:
            if number not in prefixes:
                return None
            return lambda point, given: (
                see(prefixes[number] + point, given) if prefixes[number] + point in points else given
            )

        mode = AttentionMode(inputs.size(0), inputs.size(1), see_for)
        for point in points:
            if site := self._sites.get(point):
                stack.enter_context(_hook_site(module.get_submodule(site.submodule), site, point, see))
        if prefixes:
            stack.enter_context(mode)

    def _is_causal(self, tensors: dict[str, Tensor], task: TaskInfo, size: tuple[int, int]) -> bool:
        """Whether the outputs in the first half stay as they are when the second half of the input changes."""
        generator = torch.Generator().manual_seed(0)
        for name in self._trained:  # one that starts at zero would hide what comes before it
            if not tensors[name].any():
                tensors[name] = 0.1 * torch.randn(tensors[name].shape, generator=generator)
        half = size[1] // 2
        one, other = _random_inputs(task, size, 0), _random_inputs(task, size, 1)
        if one[0] is not None:
            other = ((one[0] + 1) % task.vocabulary, other[1])
        for kept, changed in zip(one, other, strict=True):
            if kept is not None and changed is not None:
                changed[:, :half] = kept[:, :half]
        with torch.no_grad():
            first, second = (
                self.forward(tensors, *given, None, [], lambda _, x: x, None, False, False) for given in (one, other)
            )
        return bool(((first - second)[:, :half].abs() <= CAUSAL_TOLERANCE * first.abs().max()).all())


def _requires_mask(module: nn.Module) -> bool:
    parameter = inspect.signature(module.forward).parameters.get("attention_mask")
    return parameter is not None and parameter.default is parameter.empty


def _random_inputs(task: TaskInfo, size: tuple[int, int], seed: int) -> tuple[Tensor | None, Tensor | None]:
    generator = torch.Generator().manual_seed(seed)
    tokens = torch.randint(task.vocabulary, size, generator=generator) if task.vocabulary else None
    return tokens, torch.randn(*size, task.features, generator=generator) if task.features else None


def _hook_site(submodule: nn.Module, site: Site, point: str, see: See) -> torch.utils.hooks.RemovableHandle:
    def edited(value: Any) -> Any:
        if (given := first_tensor(value)) is None:
            return value
        shown = given.transpose(0, 1) if site.positions_first else given
        shown = see(point, shown.unflatten(-1, (site.heads, -1))).flatten(-2) if site.heads else see(point, shown)
        return with_first_tensor(value, shown.transpose(0, 1) if site.positions_first else shown)

    if site.at_input:
        return submodule.register_forward_pre_hook(lambda _, args, kwargs: edited((args, kwargs)), with_kwargs=True)
    return submodule.register_forward_hook(lambda _, __, output: edited(output))
