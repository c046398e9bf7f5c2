"""Times `abrupt analyze ablation` on a GPT-2 of 6 layers, and the same ablations as a loop in TransformerLens.

It needs `pip install transformer-lens`.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from array import array
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from train_step import COMMAND, print_table, table_row, take_turns
from transformer_lens.model_bridge import TransformerBridge

LENGTH, SEQUENCES = 64, 16


def abrupt(*arguments: object) -> None:
    subprocess.run([COMMAND, *map(str, arguments)], check=True, capture_output=True)


def make_run(folder: Path, vocabulary: int) -> None:
    """With weights far from zero, so that each head matters."""
    (folder / "text.bin").write_bytes(array("H", random.Random(0).choices(range(vocabulary), k=50_000)).tobytes())
    config = {
        "device": "cpu",
        "task": {"type": "text", "path": str(folder / "text.bin"), "vocabulary": vocabulary, "sequence_length": LENGTH},
        "model": {"type": "gpt2", "width": 384, "layers": 6, "heads": 6, "init_std": 0.08},
        "optimizer": {"type": "sgd"},
        "train": {"steps": 0, "batch_size": 1, "eval_size": SEQUENCES},
    }
    (folder / "config.json").write_text(json.dumps(config))
    abrupt("train", folder / "config.json", "--out", folder / "run")
    abrupt("export", folder / "run", "--out", folder / "export")
    abrupt("eval", folder / "run", "--out", folder / "batch.safetensors")


def flattening(heads: list[int] | slice) -> Any:
    flat = torch.ones(LENGTH, LENGTH).tril() / torch.arange(1, LENGTH + 1)[:, None]

    def flatten(pattern: torch.Tensor, hook: object) -> torch.Tensor:
        pattern[:, heads] = flat
        return pattern

    return flatten


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vocabulary", type=int, default=4096)
    parser.add_argument("--rounds", type=int, default=3, help="how many turns each side takes")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_run(folder, options.vocabulary)
        batch = load_file(folder / "batch.safetensors")
        model = TransformerBridge.boot_transformers(str(folder / "export"), device="cpu")
        rows: list[dict[str, Any]] = []

        def ours(_: int) -> tuple[float, int]:
            shutil.rmtree(folder / "run/analysis", ignore_errors=True)
            start = time.perf_counter()
            abrupt("analyze", folder / "run", "ablation")
            taken = time.perf_counter() - start
            rows[:] = map(json.loads, (folder / "run/analysis/ablation.jsonl").read_text().splitlines())
            return taken, 0

        def theirs(_: int) -> tuple[float, int]:
            start = time.perf_counter()
            for row in rows:
                hooks = [
                    (edit["hook"].replace("*", str(layer)), flattening(edit.get("heads", slice(None))))
                    for edit in row["interventions"]
                    for layer in range(6 if "*" in edit["hook"] else 1)
                ]
                logits = model.run_with_hooks(batch["tokens"], fwd_hooks=hooks)
                loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch["targets"].flatten()).item()
                if abs(loss - row["loss"]) > 1e-5 * loss:
                    sys.exit(f"under {row['interventions']} TransformerLens has {loss}, and abrupt {row['loss']}")
            return time.perf_counter() - start, 0

        timings = take_turns({"abrupt, the whole command": ours, "TransformerLens": theirs}, options.rounds, 1)
    first = timings["abrupt, the whole command"]
    print_table(
        [f"{len(rows)} ablations with the same losses", "ms", "against the first"],
        [table_row(name, row, f"{row.ratio(first):.2f}×") for name, row in timings.items()],
    )


if __name__ == "__main__":
    main()
