"""Times FiP's training step against the same model in PyTorch, eager and compiled, on the CPU in fp32."""

import json
import math
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from train_step import HERE, Benchmark, Measure, Peer, arguments, print_table, table_row, take_turns

KINDS = ["eager", "compiled"]


def compare(benchmark: Benchmark, size: str, steps: int) -> str:
    config = HERE.parent / f"configs/{size}/fip.json"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        benchmark.abrupt("train", config, "--out", folder / "run", settings=benchmark.base | {"train.steps": 0})
        batch_size = json.loads((folder / "run/config.json").read_text())["train"]["batch_size"]
        examples = {"train.eval_size": batch_size}
        out = folder / "batch.safetensors"
        loss = benchmark.abrupt("eval", folder / "run", "--split", "train", "--out", out, settings=examples)["loss"]
        peers = {kind: stack.enter_context(closing(Peer("peer_fip.py", folder, kind))) for kind in KINDS}
        for kind, peer in peers.items():
            if not math.isclose(theirs := peer.answer()["loss"], loss, rel_tol=1e-4):
                sys.exit(f"{kind} PyTorch computes a loss of {theirs}, but abrupt computes {loss}")

        runners: dict[str, Measure] = {
            "ours": benchmark.ours({}, config),
            **{kind: peer.measure for kind, peer in peers.items()},
        }
        timings = take_turns(runners, benchmark.options.rounds, steps)
    speed_up = min(timings[kind].ratio(timings["ours"]) for kind in KINDS)
    return table_row(size, *timings.values(), f"{speed_up:.2f}×")


def main() -> None:
    parser = arguments(__doc__)
    parser.set_defaults(device="cpu", precision="fp32")
    benchmark = Benchmark(parser.parse_args())
    rows = [compare(benchmark, "cpu", 200), compare(benchmark, "paper", 10)]
    print(benchmark.describe())
    print_table(["config", "abrupt, ms", "eager PyTorch, ms", "compiled PyTorch, ms", "speed-up"], rows)


if __name__ == "__main__":
    main()
