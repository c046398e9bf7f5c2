"""Causal models of a table. They assume additive noise, no hidden causes and no cycles.

A table is the path of a CSV file, a pandas DataFrame, or a dict of columns. Results are dicts of NumPy columns in the
table's own units, which `pandas.DataFrame` takes as they are.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from abrupt import _core
from abrupt._arrays import as_tensor
from abrupt._calls import long_call
from abrupt._errors import InputError, flags_as_keywords
from abrupt._run import Run
from abrupt._tables import read_columns
from abrupt._training import outcome
from abrupt._values import Overrides, PathLike, changes, listed

__all__ = ["Generated", "Mechanisms", "find_order", "fit", "generate", "infer", "load"]


class _HasColumns(Protocol):
    def items(self) -> Iterable[tuple[Any, Any]]: ...


_Table = PathLike | _HasColumns
_Columns = dict[str, NDArray[np.float64]]
_Edges = Iterable[Iterable[str]]
_Held = Mapping[str, float]


def _read(table: _Table, wanted: list[str] | None = None) -> tuple[list[str], torch.Tensor]:
    if isinstance(table, str | os.PathLike):
        return read_columns(table, wanted)
    if not hasattr(table, "items"):
        raise InputError(
            f"a table must be a CSV file, a DataFrame or a dict of columns, but is a {type(table).__name__}"
        )
    named = [(str(name), column) for name, column in table.items() if wanted is None or str(name) in wanted]
    if missing := set(wanted or []) - {name for name, _ in named}:
        raise InputError(f"the table lacks the columns {', '.join(sorted(missing))}")
    columns = [as_tensor(column, f"the column {name}").to("cpu", torch.float64) for name, column in named]
    if len(shapes := {tuple(column.shape) for column in columns}) != 1 or columns[0].dim() != 1:
        raise InputError(f"a table needs columns of one length, but their shapes are {sorted(shapes)}")
    return [name for name, _ in named], torch.stack(columns, 1)


def _by_name(names: list[str], values: torch.Tensor) -> _Columns:
    return dict(zip(names, values.T.contiguous().numpy(), strict=True))


def _edges(graph: _Edges | None) -> list[Any] | None:
    if isinstance(graph, str | os.PathLike | Mapping):
        raise InputError('a graph must be a list of edges, such as [("cause", "effect")]')
    return None if graph is None else [edge if isinstance(edge, str) else list(map(str, edge)) for edge in graph]


def _held(do: _Held | None) -> dict[str, float]:
    return {str(name): float(value) for name, value in (do or {}).items()}


class Mechanisms:
    """The f of x = f(x) + noise for one table, from `load` or `infer`. `do` holds columns at values."""

    def __init__(self, core: _core.Mechanisms) -> None:
        self._core = core
        self.columns = core.columns()

    def graph(self, threshold: float = 0) -> list[tuple[str, str]]:
        """Each (cause, effect) that was given, or else that held-out rows show. The other methods follow these edges.
        A `threshold` lists only the stronger ones."""
        with long_call():
            return self._core.graph(threshold)

    def strengths(self) -> NDArray[np.float64]:
        """[effect, cause]: the mean of |∂f / ∂x| over the table, with each column in units of its deviation."""
        with long_call():
            return self._core.strengths().numpy()

    def predict(self, rows: _Table) -> _Columns:
        """f at each row."""
        with long_call():
            return _by_name(self.columns, self._core.predict(_read(rows, self.columns)))

    def noise(self) -> _Columns:
        """Of each row of its own table."""
        with long_call():
            return _by_name(self.columns, self._core.noise())

    def sample(self, count: int, do: _Held | None = None, *, seed: int = 0) -> _Columns:
        """New rows, with only values that each column can have."""
        with long_call():
            return _by_name(self.columns, self._core.sample(count, _held(do), seed))

    def counterfactual(self, rows: _Table, do: _Held) -> _Columns:
        """What the rows would have been, each with its own noise."""
        with long_call():
            return _by_name(self.columns, self._core.counterfactual(_read(rows, self.columns), _held(do)))


def fit(
    table: _Table,
    out: PathLike,
    *,
    order: Iterable[str] | None = None,
    graph: _Edges | None = None,
    true_graph: _Edges | None = None,
    model: PathLike | None = None,
    overrides: Overrides | None = None,
    progress: bool = True,
) -> Run:
    """Trains FiP into a new run folder, given an order with causes first or a graph. In their place `model`, a run of
    the order model, guesses the order. `true_graph` only scores the edges that are found."""
    names = [] if order is None else list(map(str, listed(order)))
    with long_call("fit", progress) as bar, flags_as_keywords():
        _core.fit_table(_read(table), out, names, _edges(graph), _edges(true_graph), model, changes(overrides), bar)
    return outcome(out)


def load(run: PathLike, step: int | None = None) -> Mechanisms:
    """The mechanisms that a fit had at a checkpoint, by default its last."""
    with long_call():
        return Mechanisms(_core.fitted_mechanisms(run, step))


def infer(
    table: _Table, graph: _Edges, model: PathLike | None = None, *, method: Literal["fit", "cond_fip"] = "fit"
) -> Mechanisms:
    """The mechanisms of a fit that is not kept. The method `cond_fip` needs no training. `model` is a run
    of Cond-FiP, and takes the place of a method."""
    with long_call():
        return Mechanisms(_core.inferred_mechanisms(_read(table), _edges(graph), model, {"method": method}))


def find_order(table: _Table, model: PathLike | None = None) -> list[str]:
    """The columns with causes first. `model` is a run of the order model, in place of the one that ships."""
    with long_call():
        return _core.find_order(_read(table), model)


@dataclass(frozen=True)
class Generated:
    table: _Columns
    noise: _Columns
    edges: list[tuple[str, str]]
    order: list[str]


def generate(
    rows: int,
    *,
    variables: int = 10,
    mechanisms: Literal["linear", "fourier", "mixed", "varied"] = "mixed",
    graphs: Literal["erdos_renyi", "scale_free", "mixed"] = "mixed",
    out_of_distribution: bool = False,
    seed: int = 0,
    do: _Held | None = None,
) -> Generated:
    """Rows of a random causal model. The same seed with `do` gives the true counterfactuals of those rows."""
    options = {
        "variables": variables,
        "mechanisms": mechanisms,
        "graphs": graphs,
        "out_of_distribution": out_of_distribution,
    }
    with long_call():
        names, values, noise, edges, order = _core.generate_table(options, rows, seed, _held(do))
    return Generated(_by_name(names, values), _by_name(names, noise), edges, order)
