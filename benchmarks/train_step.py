"""Times whole training steps of abrupt and of PyTorch at its best, taking turns, and prints Markdown tables."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

HERE = Path(__file__).resolve().parent
COMMAND = HERE.parent / "build/bin/abrupt"
QUICK_CONFIG = HERE.parent / "configs/quick.json"
PEERS = ["eager-plain", "eager-fused", "compiled-plain", "compiled-fused"]
# Keeps freed memory in the process, on huge pages, so that PyTorch does not fault its activations in anew each step.
TUNED_ALLOCATOR = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=68719476736:glibc.malloc.hugetlb=1"
LOSS_TOLERANCES = {"fp32": 1e-4, "int16": 1e-3, "bf16": 3e-2}

Settings = dict[str, Any]
Measure = Callable[[int], tuple[float, int]]  # from a number of steps to seconds a step and peak bytes
Kind = tuple[str, str]  # one of PEERS, and a precision
Label = TypeVar("Label")


@dataclass(frozen=True)
class Shape:
    side: int
    width: int
    layers: int
    heads: int
    batch: int

    def flop(self) -> int:
        positions = self.side**2
        return self.batch * positions * self.layers * (72 * self.width**2 + 12 * positions * self.width)

    def settings(self) -> Settings:
        model = {"model.width": self.width, "model.layers": self.layers, "model.heads": self.heads}
        return model | {"task.rows": self.side, "task.columns": self.side, "train.batch_size": self.batch}


SHAPES = {"quick": Shape(4, 64, 3, 4, 256), "small": Shape(7, 128, 4, 8, 128), "paper": Shape(7, 768, 4, 8, 32)}
ADAM = {"optimizer": {"type": "adam", "learning_rate": 1e-4}}


@dataclass
class Timings:
    """One figure in seconds for each round."""

    rounds: list[float] = field(default_factory=list)
    memory: int = 0

    def ratio(self, other: "Timings") -> float:
        return median(a / b for a, b in zip(self.rounds, other.rounds, strict=True))

    def __str__(self) -> str:
        return f"{1e3 * median(self.rounds):.4g} ({1e3 * min(self.rounds):.4g}–{1e3 * max(self.rounds):.4g})"


def overrides(settings: Settings) -> list[str]:
    return [word for key, value in settings.items() for word in ("--set", f"{key}={json.dumps(value)}")]


def take_turns(runners: dict[Label, Measure], rounds: int, steps: int) -> dict[Label, Timings]:
    timings = {label: Timings() for label in runners}
    for _ in range(rounds):
        for label, measure in runners.items():
            seconds, timings[label].memory = measure(steps)
            timings[label].rounds.append(seconds)
    return timings


class Peer:
    """A running program that answers as peer.py does. It stays alive between rounds, so that it compiles once."""

    def __init__(self, program: str | Path, *arguments: object, allocator: str = TUNED_ALLOCATOR) -> None:
        self.process = subprocess.Popen(
            [*([sys.executable] if isinstance(program, str) else []), HERE / program, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"GLIBC_TUNABLES": allocator},
        )

    def answer(self) -> Any:
        assert self.process.stdout
        return json.loads(self.process.stdout.readline() or sys.exit("PyTorch failed; --peers picks which kinds run"))

    def measure(self, steps: int) -> tuple[float, int]:
        print(steps, file=self.process.stdin, flush=True)
        answer = self.answer()
        time.sleep(0.25)  # until its threads stop spinning
        return median(answer["seconds"]), answer["peak_memory_bytes"]

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        if options.rounds < 1:
            sys.exit("--rounds must be at least 1")
        self.options = options
        self.base: Settings = {"device": options.device, "precision": options.precision, "threads": options.threads}
        self.base["kernels"] = options.kernels
        self.machine = self.abrupt("bench", QUICK_CONFIG, "--steps", 1, settings=self.base)
        self.base |= {"precision": self.machine["precision"], "threads": self.machine["threads"]}
        self.peer_precision = "bf16" if self.base["precision"] == "bf16" else "fp32"  # PyTorch has no int16 products

    def peak_rate(self) -> Peer:
        """A program that times one operation of the fastest arithmetic that a step could use."""
        precision, threads, instruction_set = (
            self.base["precision"],
            self.base["threads"],
            self.machine["instruction_set"],
        )
        if instruction_set in ("avx2", "avx512", "amx"):
            return Peer(COMMAND.with_name("abrupt_peak_rate"), instruction_set, precision, threads)
        return Peer("product_rate.py", self.peer_precision, self.options.device, threads)

    def describe(self) -> str:
        return ", ".join(f"{key}: {self.machine[key]}" for key in ("hardware", "threads", "precision", "kernels"))

    def abrupt(self, *arguments: object, settings: Settings | None = None) -> Any:
        command = [self.options.command, *map(str, arguments), *overrides(settings or {}), "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return json.loads(done.stdout) if done.returncode == 0 else sys.exit(done.stderr)

    def ours(self, settings: Settings, config: Path = QUICK_CONFIG) -> Measure:
        def measure(steps: int) -> tuple[float, int]:
            result = self.abrupt("bench", config, "--steps", steps, settings=self.base | settings)
            return result["seconds_per_step"], result["peak_memory_bytes"]

        return measure

    def export(self, shape: Shape, folder: Path) -> float:
        """Leaves a model and a batch for the peers, and returns our loss on them."""
        brief = {"train.steps": 1, "train.eval_size": shape.batch, "optimizer": {"type": "sgd"}}
        self.abrupt("train", QUICK_CONFIG, "--out", folder / "run", settings=self.base | shape.settings() | brief)
        self.abrupt("export", folder / "run", "--out", folder / "export")
        return float(self.abrupt("eval", folder / "run", "--out", folder / "batch.safetensors")["loss"])

    def start_peers(self, kinds: set[Kind], folder: Path, loss: float, stack: ExitStack) -> dict[Kind, Peer]:
        """One for each kind and precision, checked against our loss and warmed up. They compile side by side."""
        peers = {
            kind: stack.enter_context(closing(Peer("peer.py", folder, *kind, self.options.device)))
            for kind in sorted(kinds)
        }
        for (kind, precision), peer in peers.items():
            theirs = peer.answer()["loss"]
            if not math.isclose(theirs, loss, rel_tol=LOSS_TOLERANCES[self.base["precision"]]):
                sys.exit(f"{kind} in {precision} computes a loss of {theirs}, but abrupt computes {loss}")
        return peers

    def run(self, name: str, shape: Shape) -> tuple[str, list[str]]:
        """A row of the main table, and some of the second."""
        print(f"{name}:", file=sys.stderr)
        device, threads = self.options.device, self.base["threads"]
        steps = max(3, min(100, int(2e11 / shape.flop()))) if device == "cpu" else 100
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            loss = self.export(shape, folder)
            best_kinds = {(kind, self.peer_precision) for kind in self.options.peers}
            eager_kinds = {(kind, "fp32") for kind in PEERS if name == "quick" and kind.startswith("eager")}
            peers = self.start_peers(best_kinds | eager_kinds, folder, loss, stack)
            trials = take_turns({kind: peer.measure for kind, peer in peers.items()}, 2, max(1, steps // 4))
            for kind, trial in trials.items():
                print(f"  {' in '.join(kind)}: the same loss, {trial} ms", file=sys.stderr)

            def fastest(kinds: set[Kind]) -> Kind:
                return min(kinds, key=lambda kind: min(trials[kind].rounds))

            rate = stack.enter_context(closing(self.peak_rate()))
            rate.measure(1)
            runners = {"ours": self.ours(shape.settings() | ADAM), "peer": peers[fastest(best_kinds)].measure}
            runners["product"] = lambda _: rate.measure(3)
            runners["adam"] = self.ours(shape.settings() | ADAM | {"precision": "fp32"})
            if name == "quick" or (name != "paper" and device == "cpu"):
                runners["swan"] = self.ours(shape.settings() | {"precision": "fp32"})
            if name != "paper" and device == "cpu" and threads > 1:
                runners["one thread"] = self.ours(shape.settings() | ADAM | {"threads": 1})
            if name == "quick":
                runners["eager"] = peers[fastest(eager_kinds)].measure
            timings = take_turns(runners, self.options.rounds, steps)

        peer_memory = min(trials[kind].memory for kind in best_kinds)
        ours, product = timings["ours"], timings["product"]  # a product's timing is that of one FLOP
        row = table_row(
            name,
            ours,
            timings["peer"],
            fastest(best_kinds)[0],
            f"{timings['peer'].ratio(ours):.2f}×",
            f"{1e-9 / median(product.rounds):.0f}",
            f"{shape.flop() * product.ratio(ours):.0%}",
            f"{ours.memory / 1e6:.0f} / {peer_memory / 1e6:.0f}",
        )
        comparisons = [
            ("adam", "ours", f"our fp32 against our {self.base['precision']}"),
            ("peer", "adam", f"PyTorch in {self.peer_precision} against our fp32"),
            ("swan", "adam", "SWAN against Adam, in fp32"),
            ("one thread", "ours", f"1 thread against {threads}"),
            ("eager", "swan", "eager fp32 PyTorch with Adam, against the demo's SWAN"),
        ]
        return row, [
            table_row(name, text, timings[first], timings[second], f"{timings[first].ratio(timings[second]):.2f}×")
            for first, second, text in comparisons
            if first in timings
        ]


def table_row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def print_table(headings: list[str], rows: list[str]) -> None:
    print("", table_row(*headings), table_row(*["---"] * len(headings)), *rows, sep="\n")


def parse_shape(text: str) -> tuple[str, Shape]:
    try:
        return text, SHAPES.get(text) or Shape(*map(int, text.split(",")))
    except (TypeError, ValueError):
        raise argparse.ArgumentTypeError(
            f"{text} is not {', '.join(SHAPES)} or SIDE,WIDTH,LAYERS,HEADS,BATCH"
        ) from None


def arguments(description: str | None) -> argparse.ArgumentParser:
    """Those that a Benchmark needs."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--command", default=COMMAND, help="the abrupt command to time")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS, help="the kinds of PyTorch to try")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument("--precision", choices=["auto", "fp32", "bf16", "int16"], default="auto")
    parser.add_argument("--kernels", choices=["tuned", "reference", "fused"], default="tuned")
    parser.add_argument("--threads", type=int, help="default: all cores")
    parser.add_argument("--rounds", type=int, default=3, help="how many turns each side takes")
    return parser


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument(
        "--shapes",
        nargs="+",
        type=parse_shape,
        default=list(SHAPES.items()),
        help=f"{', '.join(SHAPES)} (the default is all three), or SIDE,WIDTH,LAYERS,HEADS,BATCH",
    )
    options = parser.parse_args()
    benchmark = Benchmark(options)
    results = [benchmark.run(name, shape) for name, shape in options.shapes]
    print(benchmark.describe())
    print_table(
        ["shape", "abrupt, ms", "PyTorch, ms", "fastest PyTorch", "speed-up", "peak GFLOP/s", "our share", "peak MB"],
        [row for row, _ in results],
    )
    if rows := [row for _, rows in results for row in rows]:
        print_table(["shape", "comparison", "first, ms", "second, ms", "ratio"], rows)


if __name__ == "__main__":
    main()
