"""Times functions of this process, which take turns."""

import time
from collections.abc import Callable
from functools import partial

from train_step import print_table, table_row, take_turns


def compare(title: str, methods: dict[str, Callable[[], object]], rounds: int) -> None:
    results = {}

    def measure(name: str, _: int) -> tuple[float, int]:
        start = time.perf_counter()
        results[name] = methods[name]()
        return time.perf_counter() - start, 0

    timings = take_turns({name: partial(measure, name) for name in methods}, rounds, 1)
    first = next(iter(timings.values()))
    rows = [table_row(name, results[name], row, f"{row.ratio(first):.2f}×") for name, row in timings.items()]
    print_table([title, "result", "ms", "against the first"], rows)
