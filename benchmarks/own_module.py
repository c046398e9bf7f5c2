"""Times a step of a registered PyTorch module of the demo's shape, and the same module in a plain PyTorch loop.

It also times the built-in transformer under a `bias` beside its plain step.
"""

import argparse
import time
from functools import partial
from statistics import median
from typing import Any

import abrupt
import torch
from torch import Tensor, nn
from train_step import Measure, print_table, table_row, take_turns

DEMO = {"extends": "configs/quick.json", "device": "cpu"}
BIAS = {
    "hook": "blocks.*.attn.hook_attn_scores",
    "action": "bias",
    "relation": "same_row",
    "amount": 4,
    "heads": [0, 2],
}


@abrupt.register_model("benchmark.encoder")
class Encoder(nn.Module):
    def __init__(self, task: abrupt.TaskInfo) -> None:
        super().__init__()
        self.embed, self.positions = nn.Embedding(task.vocabulary, 64), nn.Parameter(torch.randn(task.positions, 64))
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, 256, 0.0, "gelu", batch_first=True), 3)
        self.readout = nn.Linear(64, task.outputs)

    def forward(self, tokens: Tensor) -> Any:
        return self.readout(self.encoder(self.embed(tokens) + self.positions))


def ours(overrides: dict[str, Any], steps: int) -> tuple[float, int]:
    return abrupt.bench(DEMO, steps, overrides=overrides)["seconds_per_step"], 0


def plain_loop(steps: int) -> tuple[float, int]:
    """It has its one batch ready, where ours draws a new one in each step."""
    module = Encoder(abrupt.TaskInfo(positions=12, vocabulary=2002))
    optimizer = torch.optim.Adam(module.parameters(), 1e-3, fused=True)
    tokens, targets, seconds = torch.randint(2002, (256, 12)), torch.randn(256, 12, 1), []
    for _ in range(3 + steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.mse_loss(module(tokens), targets))
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    return median(seconds[3:]), 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="how many turns each side takes")
    parser.add_argument("--steps", type=int, default=20, help="the steps of one turn")
    options = parser.parse_args()
    module = {"model": {"type": "benchmark.encoder"}, "optimizer": {"type": "adam"}}
    pairs: list[dict[str, Measure]] = [
        {"a plain PyTorch loop": plain_loop, "the registered module": partial(ours, module)},
        {"the built-in transformer": partial(ours, {}), "under a bias": partial(ours, {"train.interventions": [BIAS]})},
    ]
    for sides in pairs:
        timings = take_turns(sides, options.rounds, options.steps)
        first = next(iter(timings.values()))
        print_table(
            ["a step of", "ms", "against the first"],
            [table_row(name, row, f"{row.ratio(first):.2f}×") for name, row in timings.items()],
        )


if __name__ == "__main__":
    main()
