"""A PyTorch module as the core sees it: a function of weights, inputs and hooks."""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from abrupt._attention import AttentionMode, See
from abrupt._digest import digest
from abrupt._errors import InputError
from abrupt._layout import Declared, Layout, Site
from abrupt._module_instance import Instance, call_module
from abrupt._seeding import lock, seeded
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


def _is_being_checkpointed() -> bool:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") != "torch.utils.checkpoint":
        frame = frame.f_back
    return frame is not None


class ModuleSource:
    """`build` makes the module anew, with initial weights from the global random generators."""

    def __init__(self, build: Callable[[], nn.Module], task: TaskInfo, declared: Declared) -> None:
        with lock, seeded(0):
            one, other = build(), build()
        if not isinstance(one, nn.Module):
            raise InputError(f"a model must be a torch.nn.Module, not {type(one).__name__}")
        # A function may hand out a module that exists already, or a part of one, which is not ours to change.
        is_shared = not set(one.parameters()).isdisjoint(other.parameters())
        self._build: Callable[[], nn.Module] = (lambda: copy.deepcopy(build())) if is_shared else build
        self._first_values: tuple[int, dict[str, Tensor]] = (0, {})
        instance = self._new_instance(0) if is_shared else Instance(one.to("cpu").float())
        self._idle = [instance]  # a hook may call a model of the same source, so there can be several

        size = (3 if task.positions == 2 else 2, task.positions)
        tokens, features = _random_inputs(task, size)
        with lock, seeded(0), _without_fast_path(), torch.no_grad():
            unused = torch.get_rng_state()
            outputs = call_module(instance.module.eval(), tokens, features, None).size(2)
            self._draws_in_evaluation = not torch.equal(unused, torch.get_rng_state())
            traced = trace(instance.module, lambda: call_module(instance.module, tokens, features, None), *size)
        if outputs != task.outputs:
            raise InputError(
                f"{type(one).__name__} has {outputs} outputs a position, but task.outputs is {task.outputs}"
            )
        layout = Layout(instance.module, traced, declared, size, tokens)
        self._sites, self._attention_points, self._final_norm = layout.sites, layout.attention_points, layout.final_norm
        self._attentions = len(traced.attentions)
        self.description = layout.description()
        self._order = {point: index for index, point in enumerate(layout.hook_points)}

        tensors = instance.tensors()
        self._trained = [parameter["name"] for parameter in self.description["parameters"]]
        if not self._trained:
            raise InputError(f"{type(instance.module).__name__} has no parameter that requires a gradient")
        self.buffers = {name: tensor.clone() for name, tensor in tensors.items() if name not in self._trained}
        classes = dict.fromkeys(type(submodule) for submodule in instance.module.modules())
        self.description |= {
            "code_version": digest(*classes, self.description),
            "causal": self._is_causal(tensors, task, size),
        }
        for point in self._mixed_points(tensors, task, size):
            self.description["hook_points"].remove(point)

    def first_value(self, name: str, seed: int) -> Tensor:
        """A tensor's initial value. One build serves all tensors of a seed; each leaves the cache when returned."""
        with lock:
            if self._first_values[0] != seed or name not in self._first_values[1]:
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
        """`hook` gets the activations at `points`. `seed` is given in training, and is None in evaluation."""
        weight, training = tensors[self._trained[0]], seed is not None
        own = dict(tensors)
        for name in self.buffers:  # evaluation gets copies, so that it cannot change the buffers
            dtype = weight.dtype if own[name].is_floating_point() else own[name].dtype
            own[name] = own[name].to(dtype, copy=not training)
        with ExitStack() as stack:
            stack.enter_context(lock)
            if training or self._draws_in_evaluation:
                stack.enter_context(seeded(seed or 0, weight.device))
            instance = self._idle.pop() if self._idle else self._new_instance(0)
            stack.callback(self._idle.append, instance)
            instance.load(own, weight.device, training)
            stack.enter_context(_without_fast_path())
            if bf16:
                stack.enter_context(torch.autocast(weight.device.type, torch.bfloat16))
            if twice_differentiable:
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            mode = None
            if points and (given := features if tokens is None else tokens) is not None:
                mode = self._add_hooks(stack, instance.module, sorted(points, key=self._order.__getitem__), hook, given)
            outputs = call_module(instance.module, tokens, features, mask)
            if mode is not None and mode.count != self._attentions:
                raise InputError(
                    f"the module seems to compute attention {mode.count} times on this input, and {self._attentions} "
                    "times on its task's, so its heads cannot be told apart; try another length"
                )
            for table, key, name in instance.places if training and self.buffers else ():
                if name in self.buffers and table[key] is not tensors[name]:  # the module rebound the buffer
                    tensors[name].copy_(table[key].detach())
        return outputs.to(weight.dtype)

    def normalize_last_state(self, state: Tensor, weights: dict[str, Tensor]) -> Tensor:
        if self._final_norm is None:
            return state
        with lock:
            instance = self._idle[-1] if self._idle else self._new_instance(0)
            buffers = {name: tensor.to(state.device, copy=True) for name, tensor in self.buffers.items()}
            instance.load(buffers | weights, state.device, training=False)
            normalized: Tensor = instance.module.get_submodule(self._final_norm)(state)
        return normalized

    def _new_instance(self, seed: int) -> Instance:
        with lock, seeded(seed), torch.inference_mode(False):
            return Instance(self._build().to("cpu").float())

    def _add_hooks(
        self, stack: ExitStack, module: nn.Module, points: list[str], hook: See, inputs: Tensor
    ) -> AttentionMode | None:
        """Returns the mode that reaches into attention, if any point needs it."""
        takes_gradients = torch.is_grad_enabled()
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
                edited = hook(point, exact).to(activation.dtype, copy=True)
            finally:
                mode.paused = False
            if takes_gradients and _is_being_checkpointed() and (edited.requires_grad or _has_gradients(module)):
                raise InputError(
                    f"{point} lies inside activation checkpointing, whose second pass would miss the hook; turn it off"
                )
            return edited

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
        return stack.enter_context(mode) if prefixes else None

    def _mixed_points(self, tensors: dict[str, Tensor], task: TaskInfo, size: tuple[int, int]) -> list[str]:
        """The attention hook points to drop: all, if changing the last example changes the first example's pattern.
        The leading axis is then not the batch, as when a module stacks [head, batch].
        """

        def first_example(inputs: tuple[Tensor | None, Tensor | None]) -> Tensor:
            seen = []

            def keep(_: str, activation: Tensor) -> Tensor:
                seen.append(activation[0].flatten())
                return activation

            self.forward(tensors, *inputs, None, patterns, keep, None, False, False)
            return torch.cat(seen)

        patterns = [point for point in self._attention_points if point.endswith("hook_pattern")]
        if not patterns:
            return []
        with torch.no_grad():
            one, other = map(first_example, _differing_inputs(task, size, (slice(-1, None),)))
        return [] if torch.allclose(one, other, atol=1e-6) else list(self._attention_points)

    def _is_causal(self, tensors: dict[str, Tensor], task: TaskInfo, size: tuple[int, int]) -> bool:
        """Whether the outputs in the first half stay as they are when the second half of the input changes."""
        generator = torch.Generator().manual_seed(0)
        for name in self._trained:  # a zero-initialised weight would hide any dependence that passes through it
            if not tensors[name].any():
                tensors[name] = 0.1 * torch.randn(tensors[name].shape, generator=generator)
        half = size[1] // 2
        with torch.no_grad():
            first, second = (
                self.forward(tensors, *given, None, [], lambda _, x: x, None, False, False)
                for given in _differing_inputs(task, size, (slice(None), slice(half, None)))
            )
        return bool(((first - second)[:, :half].abs() <= CAUSAL_TOLERANCE * first.abs().max()).all())


def _has_gradients(module: nn.Module) -> bool:
    return any(weight.requires_grad for weight in module.parameters())


def _random_inputs(task: TaskInfo, size: tuple[int, int]) -> tuple[Tensor | None, Tensor | None]:
    generator = torch.Generator().manual_seed(0)
    tokens = torch.randint(task.vocabulary, size, generator=generator) if task.vocabulary else None
    return tokens, torch.randn(*size, task.features, generator=generator) if task.features else None


def _differing_inputs(
    task: TaskInfo, size: tuple[int, int], where: tuple[slice, ...]
) -> list[tuple[Tensor | None, Tensor | None]]:
    """Two inputs that differ at just those examples and positions."""
    tokens, features = _random_inputs(task, size)
    if tokens is not None:
        tokens[where] = (tokens[where] + 1) % task.vocabulary
    if features is not None:
        features[where] = -features[where]
    return [_random_inputs(task, size), (tokens, features)]


def _hook_site(submodule: nn.Module, site: Site, point: str, see: See) -> torch.utils.hooks.RemovableHandle:
    def edited(value: Any) -> Any:
        if (given := first_tensor(value)) is None:
            return value
        shown = given.transpose(0, 1) if site.positions_first else given
        shown = (
            see(point, torch.unflatten(shown, -1, (site.heads, -1))).flatten(-2) if site.heads else see(point, shown)
        )
        return with_first_tensor(value, shown.transpose(0, 1) if site.positions_first else shown)

    if site.at_input:
        return submodule.register_forward_pre_hook(lambda _, args, kwargs: edited((args, kwargs)), with_kwargs=True)
    return submodule.register_forward_hook(lambda _, __, output: edited(output))
