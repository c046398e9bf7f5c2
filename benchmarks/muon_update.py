"""Times one update of LLaMA 60M's 56 matrices by our Muon and by torch.optim.Muon, which always iterates in bf16."""

import argparse
import time
from contextlib import ExitStack, closing
from statistics import median

import torch
from llama_step import LAYERS, MLP_WIDTH, WIDTH
from train_step import COMMAND, Measure, Peer, print_table, table_row, take_turns

SHAPES = LAYERS * (4 * [(WIDTH, WIDTH)] + 2 * [(MLP_WIDTH, WIDTH)] + [(WIDTH, MLP_WIDTH)])


def pytorch() -> Measure:
    weights = [torch.nn.Parameter(torch.randn(shape)) for shape in SHAPES]
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    optimizer = torch.optim.Muon(weights, weight_decay=0)

    def seconds() -> float:
        start = time.perf_counter()
        optimizer.step()  # type: ignore[no-untyped-call]
        return time.perf_counter() - start

    def measure(steps: int) -> tuple[float, int]:
        taken = median(seconds() for _ in range(steps))
        time.sleep(0.25)  # until its threads stop spinning
        return taken, 0

    return measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="how many turns each side takes")
    rounds = parser.parse_args().rounds
    with ExitStack() as stack:
        runners = {"torch.optim.Muon": pytorch()}
        for precision in ("bf16", "fp32"):
            shapes = (f"{outputs}x{inputs}" for outputs, inputs in SHAPES)
            ours = Peer(COMMAND.with_name("abrupt_muon_update"), precision, *shapes)
            runners[f"abrupt in {precision}"] = stack.enter_context(closing(ours)).measure
        take_turns(runners, 1, 1)
        timings = take_turns(runners, rounds, 1)
    peer = timings["torch.optim.Muon"]
    print_table(
        ["", "ms", "speed-up"], [table_row(name, row, f"{peer.ratio(row):.2f}×") for name, row in timings.items()]
    )


if __name__ == "__main__":
    main()
