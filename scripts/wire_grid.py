"""Writes the first weights of configs/cpu/seven_by_seven_guided.json: a random BERT whose heads attend along the grid.

Each position's embedding is its row and its column, one-hot. In every layer, even heads compare the rows of query and
key, and odd heads the columns.
"""

import argparse
import tempfile
from pathlib import Path

import abrupt
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

CONFIG = "configs/cpu/seven_by_seven_guided.json"
SIDE = 7
# Together these raise the scores of a position's own row or column by about 4.
POSITION_SIZE, MATCH_SIZE = 0.25, 0.8


def wire(weights: dict[str, Tensor], heads: int) -> None:
    one_hot, places = torch.eye(SIDE), torch.arange(SIDE * SIDE)
    positions = weights["bert.embeddings.position_embeddings.weight"].zero_()
    positions[:, : 2 * SIDE] = POSITION_SIZE * torch.cat([one_hot[places // SIDE], one_hot[places % SIDE]], 1)
    for name, matrix in weights.items():
        if name.endswith(("query.weight", "key.weight")):
            for head, rows in enumerate(matrix.chunk(heads)):
                first_input = head % 2 * SIDE
                rows[:SIDE] = 0
                rows[:SIDE, first_input : first_input + SIDE] = MATCH_SIZE * one_hot


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/wired"), help="the run folder to write")
    out = parser.parse_args().out
    untrained = {"train.steps": 0, "train.start_from": None, "train.eval_size": 1}
    with tempfile.TemporaryDirectory() as scratch:
        run = abrupt.train(CONFIG, Path(scratch, "random"), overrides=untrained, progress=False)
        folder = abrupt.export_hugging_face(run, Path(scratch, "export"))
        weights = load_file(folder / "model.safetensors")
        wire(weights, run.config["model"]["heads"])
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
        abrupt.import_hugging_face(folder, out, config={"task": run.config["task"], "train": {"eval_size": 1}})


if __name__ == "__main__":
    main()
