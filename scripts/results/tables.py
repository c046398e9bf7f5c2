"""A study's statistics as the cells of a Markdown table."""

from collections.abc import Iterable, Sequence
from statistics import mean, stdev

from studies import Cell, Row


def paragraphs(*parts: str) -> str:
    return "\n\n".join(parts)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def common_machine(cells: Sequence[Cell]) -> str:
    """Refuses runs from several machines, which would not be comparable."""
    machines = sorted(set().union(*(cell.machines() for cell in cells)))
    if len(machines) > 1:
        folders = ", ".join(sorted({str(cell.folder) for cell in cells}))
        raise SystemExit(f"one table would mix {' and '.join(machines)}; delete {folders} to train them anew")
    return machines[0]


def provenance(cells: Sequence[Cell], runs: str = "") -> str:
    """The sentence under a table. `runs` names the runs, by default by their seeds."""
    seeds = sorted({run["seed"] for cell in cells for run in cell.runs})
    return f"*{runs or 'Seeds ' + ', '.join(map(str, seeds))}, each on one core: {common_machine(cells)}.*"


def median_with_interval(survival: Row) -> str:
    if survival["median"] is None:
        return "–"
    high = "∞" if survival["high"] is None else f"{survival['high']:,.0f}"
    return f"{survival['median']:,.0f} ({survival['low']:,.0f}–{high})"


def mean_with_deviation(values: Sequence[float]) -> str:
    return f"{mean(values):.3f} ± {stdev(values):.3f}"


def final(cell: Cell, metric: str) -> str:
    if unfinished := sum(run["status"] != "finished" for run in cell.runs):
        return f"{unfinished} of {len(cell.runs)} diverged"
    return mean_with_deviation([run["final"][metric] for run in cell.runs])


def drop_columns(cell: Cell) -> list[str]:
    """How many seeds dropped, and when."""
    return [f"{cell.summary['dropped']} of {cell.summary['counted']}", median_with_interval(cell.summary["drop_step"])]
