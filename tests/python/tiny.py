"""A config that trains in a moment, and the built command to compare with."""

import json
import os
import subprocess
from pathlib import Path

import abrupt

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("ABRUPT_BIN", ROOT / "build" / "bin"))
TINY = {
    "device": os.environ.get("ABRUPT_TEST_DEVICE", "cpu"),
    "threads": 1,
    "task": {"type": "matrix_completion", "rows": 3, "columns": 5, "rank": 2},
    "model": {"type": "bert", "width": 18, "layers": 2, "heads": 3, "mlp_width": 37, "init_std": 0.2},
    "optimizer": {"type": "swan", "learning_rate": 1e-2},
    "train": {"steps": 20, "batch_size": 11, "eval_every": 5, "eval_size": 37, "checkpoint_every": 10},
}


def command(*arguments):
    words = [BIN / "abrupt", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(words, check=True, capture_output=True).stdout)


def weights_file(run, step=20):
    return (Path(run) / "checkpoints" / f"{step:09}" / "weights.safetensors").read_bytes()


def disarm_analysis(name):
    """An analysis stays registered, and later tests run it on any model. So this puts one there that fits all."""
    abrupt.register_analysis(name)(lambda model, batch: {"count": 0})
