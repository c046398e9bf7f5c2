"""Times the exact circuit of a GPT-2 of 2 layers, and the same loop over its edges in TransformerLens.

It also checks `composition` against TransformerLens, and needs `pip install transformer-lens`.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import abrupt
import torch
from torch import Tensor
from transformer_lens.model_bridge import TransformerBridge
from turns import compare


def loss(logits: Tensor, batch: abrupt.Batch) -> float:
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch.targets.flatten()).item()


def their_effects(model: Any, batch: abrupt.Batch, edges: list[tuple[str, str]]) -> list[float]:
    """Each pass splits the inputs of the heads only if its edge leads into one."""
    assert batch.tokens is not None
    model.set_use_attn_result(True)
    wanted = ("blocks.0.hook_resid_pre", "hook_result", "hook_mlp_out")
    (logits, own), (_, other) = (
        model.run_with_cache(tokens, names_filter=lambda name: name.endswith(wanted))
        for tokens in (batch.tokens, batch.tokens.roll(1, 0))
    )
    model.set_use_attn_result(False)
    model.set_use_hook_mlp_in(True)

    effects = []
    for writer, reader in edges:
        block, _, head = writer.partition(".attn.")
        point = (
            f"{block}.attn.hook_result" if head else wanted[0] if writer == "embed" else f"{block[:-4]}.hook_mlp_out"
        )
        change = other[point][:, :, int(head)] - own[point][:, :, int(head)] if head else other[point] - own[point]
        block, _, inside = reader.partition(".attn.")

        def add(state: Tensor, hook: object, change: Tensor = change, inside: str = inside) -> Tensor:
            state = state.clone()
            (state[:, :, int(inside[:-2])] if inside else state).add_(change)
            return state

        model.set_use_split_qkv_input(bool(inside))
        point = "blocks.1.hook_resid_post" if reader == "readout" else f"{block[:-4]}.hook_mlp_in"
        point = f"{block}.hook_{inside[-1]}_input" if inside else point
        effects.append(loss(model.run_with_hooks(batch.tokens, fwd_hooks=[(point, add)]), batch) - loss(logits, batch))
    model.set_use_split_qkv_input(False)
    return effects


def check_composition(ours: abrupt.Model, folder: Path) -> None:
    theirs = TransformerBridge.boot_transformers(str(folder), device="cpu")
    theirs.enable_compatibility_mode(disable_warnings=True)  # which folds the norms in, and centres what is written
    scores = {letter: theirs.all_composition_scores(letter.upper()).scores for letter in "qkv"}
    for row in abrupt.composition(ours):
        place = tuple(int(part) for end in ("writer", "reader") for part in row[end].split(".") if part.isdigit())
        if abs(scores[row["input"]][place].item() - row["score"]) > 1e-5:
            sys.exit(f"TransformerLens has {scores[row['input']][place]} for {row}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--heads", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3, help="how many turns each side takes")
    options = parser.parse_args()
    config = {
        "device": "cpu",
        "task": {"type": "markov_chain", "states": 64, "length": 32},
        "model": {"type": "gpt2", "width": options.width, "layers": 2, "heads": options.heads, "init_std": 0.1},
        "optimizer": {"type": "adam", "learning_rate": 1e-2},
        "train": {"steps": 5, "batch_size": 8, "eval_size": 64},
    }
    with tempfile.TemporaryDirectory() as name, torch.no_grad():
        run = abrupt.train(config, Path(name, "run"), progress=False)
        folder = abrupt.export_hugging_face(run, Path(name, "export"))
        ours, batch = run.model_at(), run.held_out()
        theirs = TransformerBridge.boot_transformers(str(folder), device="cpu")
        check_composition(ours, folder)

        rows = abrupt.circuit(ours, batch, method="exact")
        edges = [(row["writer"], row["reader"]) for row in rows]
        effects = their_effects(theirs, batch, edges)
        if (difference := max(abs(row["effect"] - one) for row, one in zip(rows, effects, strict=True))) > 1e-5:
            sys.exit(f"an effect differs from that of TransformerLens by {difference}")
        methods = {
            "abrupt": lambda: f"{max(row['effect'] for row in abrupt.circuit(ours, batch, method='exact')):.5f}",
            "TransformerLens": lambda: f"{max(their_effects(theirs, batch, edges)):.5f}",
        }
        compare(
            f"{len(edges)} edges that differ by at most {difference:.0e}; the largest effect",
            dict(methods),
            options.rounds,
        )


if __name__ == "__main__":
    main()
