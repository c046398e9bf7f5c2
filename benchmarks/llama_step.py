"""Times a training step of LLaMA 60M with Adam in abrupt and in PyTorch at its best, and with SWAN and Muon."""

import random
import sys
import tempfile
from array import array
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from train_step import ADAM, QUICK_CONFIG, Benchmark, Settings, arguments, print_table, table_row, take_turns

VOCABULARY, WIDTH, MLP_WIDTH, LAYERS = 32_000, 512, 1376, 8
# Weights far from zero, so that a peer that computes anything else has another loss.
MODEL = {"type": "llama", "width": WIDTH, "mlp_width": MLP_WIDTH, "heads": 8, "layers": LAYERS, "init_std": 0.1}


def flop(batch: int, length: int) -> int:
    """Attention counts half, as it is causal."""
    multiplied_weights = LAYERS * WIDTH * (4 * WIDTH + 3 * MLP_WIDTH) + VOCABULARY * WIDTH
    return 6 * batch * length * (multiplied_weights + LAYERS * length * WIDTH)


def random_text(folder: Path, batch: int, length: int) -> Settings:
    """A task on a new shard in that folder."""
    shard = folder / "text.bin"
    shard.write_bytes(array("H", random.Random(0).choices(range(VOCABULARY), k=200 * batch * length)).tobytes())
    text = {"type": "text", "path": str(shard), "vocabulary": VOCABULARY, "sequence_length": length}
    return text | {"held_out_fraction": 0.1}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--batch", type=int, default=8, help="sequences a step")
    parser.add_argument("--length", type=int, default=256, help="tokens a sequence")
    options = parser.parse_args()
    benchmark = Benchmark(options)
    precision, steps = benchmark.peer_precision, 3 if options.device == "cpu" else 50

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings: Settings = {"task": random_text(folder, options.batch, options.length), "model": MODEL}
        settings["train"] = {"steps": 1, "batch_size": options.batch, "eval_size": options.batch}
        once = benchmark.base | settings | {"optimizer": {"type": "sgd"}}
        benchmark.abrupt("train", QUICK_CONFIG, "--out", folder / "run", settings=once)
        loss = benchmark.abrupt("eval", folder / "run", "--step", 0, "--out", folder / "batch.safetensors")["loss"]
        peers = benchmark.start_peers({(kind, precision) for kind in options.peers}, folder, loss, stack)
        trials = take_turns({kind: peer.measure for (kind, _), peer in peers.items()}, 2, 1)
        for kind, trial in trials.items():
            print(f"{kind}: the same loss, {trial} ms", file=sys.stderr)
        fastest = min(trials, key=lambda kind: min(trials[kind].rounds))

        rate = stack.enter_context(closing(benchmark.peak_rate()))
        rate.measure(1)
        runners = {
            "abrupt, Adam": benchmark.ours(settings | ADAM),
            f"PyTorch, {fastest}, Adam": peers[fastest, precision].measure,
            "abrupt, Adam, in fp32": benchmark.ours(settings | ADAM | {"precision": "fp32"}),
            "abrupt, SWAN": benchmark.ours(settings | {"optimizer": {"type": "swan"}}),
            "abrupt, fast SWAN": benchmark.ours(settings | {"optimizer": {"type": "swan", "whitening": "diagonal"}}),
            "abrupt, Muon": benchmark.ours(settings | {"optimizer": {"type": "muon"}}),
        }
        timings = take_turns(runners | {"product": lambda _: rate.measure(3)}, options.rounds, steps)

    product, adam = timings.pop("product"), timings["abrupt, Adam"]  # a product's timing is that of one FLOP
    print(benchmark.describe())
    print_table(
        [f"LLaMA 60M, {options.batch} × {options.length} tokens", "ms", "against the first", "peak MB"],
        [table_row(name, row, f"{row.ratio(adam):.2f}×", f"{row.memory / 1e6:.0f}") for name, row in timings.items()],
    )
    share = flop(options.batch, options.length) * product.ratio(adam)
    print(f"\nThe first runs at {share:.0%} of the machine's {1e-9 / median(product.rounds):.0f} GFLOP/s.")


if __name__ == "__main__":
    main()
