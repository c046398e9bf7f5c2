"""The trained models in models/ do what their descriptions say, in their format's own reader too."""

import json

import pytest
import torch
from conftest import ROOT
from safetensors.torch import load_file
from transformers import AutoModelForTokenClassification


def test_the_seven_by_seven_model_beats_the_solver_on_fresh_matrices(abrupt, tmp_path):
    folder, run = ROOT / "models/seven_by_seven", tmp_path / "run"
    fresh = ["--set=task.seed=1", "--set=train.eval_size=1024", "--set=precision=fp32", "--set=device=cpu"]
    abrupt("import", folder, "--config", ROOT / "configs/cpu/seven_by_seven.json", "--out", run, *fresh)
    abrupt("analyze", run, "floors")
    rows = map(json.loads, (run / "analysis/floors.jsonl").read_text().splitlines())
    losses = {row["method"]: row["loss"] for row in rows}
    assert losses["posterior_mean"] < losses["model"] < losses["nuclear_norm"]

    abrupt("eval", run, "--out", tmp_path / "batch.safetensors")
    batch = load_file(tmp_path / "batch.safetensors")
    with torch.no_grad():
        answers = AutoModelForTokenClassification.from_pretrained(folder)(batch["tokens"]).logits.squeeze(-1)
    assert abs((answers - batch["targets"]).square().mean() - losses["model"]) < 1e-6


@pytest.mark.parametrize(("model", "error"), [("seven_by_seven", 0.004), ("seven_by_seven_guided", 0.003)])
def test_the_seven_by_seven_models_have_the_papers_error_or_less(abrupt, tmp_path, model, error):
    fresh = ["--set=task.seed=2", "--set=train.eval_size=8192", "--set=precision=fp32", "--set=device=cpu"]
    words = ["--config", ROOT / "configs/cpu/seven_by_seven.json", "--out", tmp_path / "run", *fresh]
    assert abrupt.json("import", ROOT / "models" / model, *words)["loss"] <= error
