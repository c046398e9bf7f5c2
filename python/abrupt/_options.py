"""The arguments of a user's task or model as the keys of a config."""

import inspect
import json
from collections.abc import Callable
from typing import Any

from abrupt._errors import InputError
from abrupt._values import Row, to_json


def _is_key(parameter: inspect.Parameter) -> bool:
    """One whose default JSON cannot hold, such as a class, keeps that default."""
    try:
        to_json(None if parameter.default is parameter.empty else parameter.default)
    except InputError:
        return False
    return parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


def _checked(section: str, parameter: inspect.Parameter, value: Any) -> Any:
    """An option must be of its default's kind."""
    kind = type(parameter.default)
    if parameter.default is parameter.empty and value is None:
        raise InputError(f"{section}.{parameter.name} is missing")
    if value is None or kind not in (bool, int, float, str) or type(value) is kind:
        return tuple(value) if kind is tuple and isinstance(value, list) else value
    if {kind, type(value)} == {int, float}:
        return kind(value) if kind(value) == value else value
    raise InputError(f"{section}.{parameter.name} is {json.dumps(value)}, but its default is of type {kind.__name__}")


def defaults_of(maker: Callable[..., object], supplied: str) -> Row:
    """The keys, with None for one that must be given. The argument `supplied` is ours to give, so it is no key."""
    keys = {name: one for name, one in inspect.signature(maker).parameters.items() if name != supplied and _is_key(one)}
    return {name: None if one.default is one.empty else one.default for name, one in keys.items()}


def arguments_for(maker: Callable[..., object], section: str, options: Row, **supplied: object) -> Row:
    """The options of that section of a config, checked, and those of `supplied` that `maker` takes."""
    parameters = inspect.signature(maker).parameters
    arguments = {name: _checked(section, parameters[name], value) for name, value in options.items()}
    return arguments | {name: value for name, value in supplied.items() if name in parameters}
