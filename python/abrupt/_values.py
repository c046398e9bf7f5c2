"""Python's values, as the core takes them."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from abrupt._errors import InputError

PathLike = str | os.PathLike[str]
Row = dict[str, Any]
Config = Mapping[str, Any] | PathLike
Overrides = Mapping[str, Any]

SHIPPED = Path(__file__).parent / "configs"


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's numbers and arrays
        return value.tolist()
    raise TypeError(f"{value!r:.60} is a {type(value).__name__}")


def to_json(value: Any) -> str:
    try:
        return json.dumps(value, default=_plain, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"settings must be what JSON can hold: {error}") from None


def changes(overrides: Overrides | None) -> list[str]:
    """As the command's --set takes them."""
    if not isinstance(overrides, Mapping | None):
        raise InputError(f'overrides must be a dict, such as {{"train.steps": 100}}, but are {overrides!r:.60}')
    return [f"{key}={to_json(value)}" for key, value in (overrides or {}).items()]


def find_file(name: PathLike) -> str:
    """`name`, or if there is no such file, the config of that name that ships with the package."""
    shipped = SHIPPED / os.fspath(name).removeprefix("configs/")
    return str(shipped) if not os.path.exists(name) and os.path.isfile(shipped) else os.fspath(name)


def find_config(config: Config) -> Row | str:
    if not isinstance(config, Mapping):
        return find_file(config)
    if isinstance(config.get("extends"), str | os.PathLike):
        return {**config, "extends": os.path.abspath(find_file(config["extends"]))}
    return dict(config)


def listed(given: str | Iterable[str]) -> list[str]:
    """One name may stand for a list of one."""
    return [given] if isinstance(given, str) else list(given)
