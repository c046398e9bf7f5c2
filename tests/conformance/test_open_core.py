"""A program's own task and model get the whole library, and the general analyses fit every task."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from test_report import unfold

ROOT = Path(__file__).resolve().parents[2]


def table(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def program(abrupt, name):
    own = type(abrupt)(ROOT / "examples" / f"{name}.json")
    own.path = abrupt.path.with_name(name)
    return own


def test_the_example_with_its_own_model_drops_forks_sweeps_and_is_drawn(abrupt, tmp_path, visit):
    assert len((ROOT / "examples" / "own_model.cpp").read_text().splitlines()) < 150
    own, run = program(abrupt, "own_model"), tmp_path / "run"
    trained = own.json(*own.training(run, {"device": "cpu"}))
    assert trained["drops"][0]["before"] == pytest.approx(1, abs=0.2)  # the variance of the product
    assert (
        own.json("fork", run, "--step", 2750, "--out", tmp_path / "fork")["final"]["loss"] == trained["final"]["loss"]
    )
    swept = own.json("sweep", own.config, "--seeds", "0-1", "--set=train.steps=20", "--out", tmp_path / "study")
    assert swept["statuses"] == {"finished": 2}

    tables = own.json("analyze", run, "--steps", "0,3000")["tables"]
    assert set(tables) == {"feature_shares", "geometry", "logit_lens", "patching", "probes", "signatures", "transplant"}
    r2 = {
        (x["step"], x["layer"]): x["r2"]
        for x in table(Path(tables["probes"]))
        if x["target"] == "product" and not x["control"]
    }
    assert r2[0, 2] < 0.1 and r2[3000, 0] < 0.1 and r2[3000, 2] > 0.7

    abrupt("report", run)  # by the stock command, which has none of its types
    assert "Where the first layer looks" in unfold(visit(run / "report.html")).inner_text("main")
    assert "needs the program that registered" in abrupt("eval", run, status=2).stderr


@pytest.mark.parametrize("kind", ["causal_matrix_completion", "histogram", "moving_window_sum", "text", "masked text"])
def test_probes_and_patching_fit_every_task(abrupt, tmp_path, kind):
    task = {
        "causal_matrix_completion": {"rows": 2, "columns": 2, "rank": 1},
        "histogram": {"length": 5, "alphabet": 4},
        "moving_window_sum": {"length": 4, "modulus": 5},
    }.get(kind, {"path": str(ROOT / "docs" / "analysis.md"), "sequence_length": 8})
    model = "bert" if kind == "masked text" else "gpt2"
    run = abrupt.train(tmp_path / "run", {"task": {"type": kind.split()[-1], **task}, "model.type": model})
    abrupt("analyze", run, "probes", "patching", "--steps", 20)

    # The default counterfactual is the example before, so unpatched it has the run's own loss.
    patching = table(run / "analysis" / "patching.jsonl")
    assert patching[0]["loss"] == pytest.approx(table(run / "metrics.jsonl")[-1]["loss"], rel=1e-5)
    abrupt("eval", run, "--logits", "--out", tmp_path / "out.safetensors")
    out = load_file(tmp_path / "out.safetensors")
    donor, own, logits = out["targets"], np.roll(out["targets"], 1, 0), np.roll(out["logits"], 1, 0)
    scored = out.get("weights", np.ones(donor.shape)) > 0
    counted = (donor != own) & scored & np.roll(scored, 1, 0)
    difference = np.take_along_axis(logits, donor[..., None], 2) - np.take_along_axis(logits, own[..., None], 2)
    assert patching[0]["logit_difference"] == pytest.approx(difference[counted].mean(), abs=1e-5)

    probes = table(run / "analysis" / "probes.jsonl")
    assert {row["target"] for row in probes} == ({"target"} if "text" in kind else {"target", "source"})
    assert all(row["r2"] < 1 for row in probes) and all(row["r2"] < 0.1 for row in probes if row["control"])


def test_probes_and_patching_fit_a_task_that_says_nothing_of_them(abrupt, tmp_path):
    own = program(abrupt, "modular_addition")
    run = own.train(tmp_path / "run", {"train.steps": 2, "device": "cpu"})
    assert set(own.json("analyze", run, "probes", "patching")["tables"]) == {"probes", "patching"}


def test_transplant_says_that_it_needs_two_checkpoints(abrupt, tmp_path):
    run = abrupt.train(tmp_path / "run", {"train.steps": 0})
    assert "two checkpoints" in abrupt("analyze", run, "transplant", status=2).stderr


def test_analyze_takes_what_eval_takes_and_keeps_the_runs_own_tables(abrupt, tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    own = Path(abrupt.json("analyze", run, "ablation", "--steps", 20, "--set", "threads=1")["tables"]["ablation"])
    before = own.read_bytes()
    change = ["--set", "task.mask_probability=0.6"]
    changed = Path(abrupt.json("analyze", run, "ablation", "--steps", 20, *change)["tables"]["ablation"])
    assert table(changed)[0]["loss"] == pytest.approx(abrupt.json("eval", run, *change)["loss"])
    assert own == run / "analysis" / "ablation.jsonl" and own.read_bytes() == before
    assert "cannot set" in abrupt("analyze", run, "--set", "model.width=6", status=2).stderr


def test_eval_writes_each_examples_loss(abrupt, tiny_run, tmp_path):
    abrupt("eval", tiny_run, "--out", tmp_path / "out.safetensors")
    out = load_file(tmp_path / "out.safetensors")
    np.testing.assert_allclose(out["losses"], ((out["predictions"] - out["targets"]) ** 2).mean(1), rtol=1e-5)


@pytest.mark.parametrize("name", ["configs/cpu/scaled.json", "cpu/scaled.json"])
def test_the_command_finds_its_shipped_configs_from_any_folder(abrupt, tmp_path, name):
    abrupt("train", name, "--set", "train.steps=0", cwd=tmp_path)
    assert json.loads((tmp_path / "runs" / "scaled" / "config.json").read_text())["optimizer"]["type"] == "muon"


def test_a_programs_own_analysis_is_measured_anew_once_the_program_has_changed(abrupt, tmp_path):
    own = program(abrupt, "own_model")
    own.path = Path(shutil.copy(own.path, tmp_path / "program"))
    run = own.train(tmp_path / "run", {"train.steps": 2})
    words = ["analyze", run, "feature_shares", "geometry", "--steps", 2]
    computed = [own.json(*words)["computed"], own.json(*words)["computed"]]
    with own.path.open("ab") as binary:
        binary.write(b"rebuilt")
    assert [*computed, own.json(*words)["computed"]] == [2, 0, 1]
