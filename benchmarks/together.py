"""Times a sweep whose runs are trained together, as seconds a step of one run, beside one run alone and in PyTorch."""

import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from train_step import ADAM, QUICK_CONFIG, Benchmark, arguments, parse_shape, print_table, table_row, take_turns


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--shape", type=parse_shape, default="quick")
    parser.add_argument("--runs", type=int, default=16, help="how many are trained together")
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    benchmark, shape = Benchmark(options), options.shape[1]
    settings = benchmark.base | shape.settings() | ADAM

    def together(steps: int) -> tuple[float, int]:
        """From the rows of the slowest run. All train at once, so its time is that of them all."""
        cadence = {"train.steps": 2 * steps, "train.eval_every": steps, "train.eval_size": 1}
        with tempfile.TemporaryDirectory() as study:
            sweep = ["sweep", QUICK_CONFIG, "--out", study, "--seeds", f"0-{options.runs - 1}", "--jobs", 1]
            benchmark.abrupt(*sweep, "--together", options.runs, settings=settings | cadence)
            rows = [file.read_text().splitlines() for file in Path(study).glob("*/metrics.jsonl")]
        seconds = max(json.loads(last)["seconds"] - json.loads(middle)["seconds"] for _, middle, last in rows)
        return seconds / steps / options.runs, 0

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kinds = {(kind, benchmark.peer_precision) for kind in options.peers}
        peers = benchmark.start_peers(kinds, folder, benchmark.export(shape, folder), stack)
        runners = {f"{options.runs} together": together, "one alone": benchmark.ours(shape.settings() | ADAM)}
        runners |= {f"one in PyTorch, {kind}": peer.measure for (kind, _), peer in peers.items()}
        timings = take_turns(runners, options.rounds, options.steps)
    first = next(iter(timings.values()))
    print(benchmark.describe())
    print_table(
        ["", "ms a step of one run", "against the first"],
        [table_row(name, row, f"{row.ratio(first):.2f}×") for name, row in timings.items()],
    )


if __name__ == "__main__":
    main()
