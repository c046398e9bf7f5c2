"""A folder of checkpoints that were trained elsewhere becomes one run."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
import transformers
from safetensors.torch import load_file
from test_families import FAMILIES
from test_import import (
    SIZES,
    assert_same_folder,
    edit_config,
    edit_tensors,
    load,
    loss_of,
    refusal,
    save_random,
    sets,
    tensors_in,
)
from test_report import unfold
from test_sweep import rows_of

STEPS = [8, 16, 24, 30]
PEAK = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
PEAK += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"


def curve(rows, key):
    return {row["step"]: row[key] for row in rows if key in row}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """What Trainer leaves, and what it logged."""
    root = tmp_path_factory.mktemp("trainer")
    model = load(save_random(root / "first", *FAMILIES["pythia"])).float()
    data = [{"input_ids": tokens, "labels": tokens} for tokens in (torch.arange(40).view(40, 1) + torch.arange(9)) % 7]
    arguments = {"max_steps": 30, "save_steps": 8, "logging_steps": 2, "eval_strategy": "steps", "eval_steps": 10}
    arguments |= {"learning_rate": 1e-2, "use_cpu": True, "report_to": "none", "disable_tqdm": True}
    trainer = transformers.Trainer(
        model, transformers.TrainingArguments(root / "out", **arguments), train_dataset=data, eval_dataset=data[:8]
    )
    trainer.train()
    trainer.save_model()
    trainer.save_state()
    return root / "out", trainer.state.log_history


@pytest.fixture(scope="module")
def imported(abrupt, trained, text, tmp_path_factory):
    run = tmp_path_factory.mktemp("series") / "run"
    done = abrupt("import", trained[0], "--out", run, "--json", *sets(text | {"train.eval_size": 8}))
    assert json.loads(done.stdout)["checkpoints"] == STEPS
    assert "itself is left out" in done.stderr and "same weights" not in done.stderr and "unchanged" not in done.stderr
    return run


@pytest.fixture
def series(trained, tmp_path):
    """A copy of the checkpoints alone."""
    for step in STEPS:
        shutil.copytree(trained[0] / f"checkpoint-{step}", tmp_path / "series" / f"checkpoint-{step}")
    return tmp_path / "series"


def test_each_step_has_its_own_weights_and_its_loss_on_the_text(abrupt, trained, imported, tmp_path):
    losses = curve(rows_of(imported / "metrics.jsonl"), "loss")
    assert list(losses) == STEPS
    for step in STEPS:
        theirs = trained[0] / f"checkpoint-{step}"
        abrupt("eval", imported, "--step", step, "--out", tmp_path / "batch")
        assert losses[step] == pytest.approx(loss_of(load(theirs), load_file(tmp_path / "batch")).item(), rel=1e-5)
        abrupt("export", imported, "--step", step, "--out", tmp_path / str(step))
        assert_same_folder(tmp_path / str(step), theirs)


def test_the_curves_are_trainers_own(trained, imported):
    rows, logged = rows_of(imported / "metrics.jsonl"), trained[1]
    assert curve(rows, "train_loss") == curve(logged, "loss")  # and not its closing mean, which has that name
    for key in ("eval_loss", "learning_rate", "grad_norm"):
        assert curve(rows, key) == curve(logged, key) != {}


def test_every_checkpoint_is_analysed_and_reported(abrupt, imported, visit):
    result = abrupt.json("analyze", imported, "--steps", "all")
    assert result["steps"] == STEPS and {"ablation", "attention", "geometry"} <= result["tables"].keys()
    assert sorted({row["step"] for row in rows_of(imported / "analysis" / "attention.jsonl")}) == STEPS
    shown = unfold(visit(imported / "report.html")).inner_text("main")
    assert "train_loss" in shown and "undefined" not in shown and "NaN" not in shown
    assert "seed 0" not in shown


def test_without_a_text_the_held_out_loss_is_trainers_and_an_analysis_brings_one(abrupt, trained, series, text):
    run = series.parent / "run"
    abrupt("import", series, "--out", run)
    assert curve(rows_of(run / "metrics.jsonl"), "loss") == curve(trained[1], "eval_loss")
    assert abrupt.json("analyze", run, "attention", "--steps", "all", *sets(text))["steps"] == STEPS
    assert (run / "analysis" / "attention.jsonl").exists()  # where the report draws it


def test_a_drop_in_the_log_is_the_runs_drop_whatever_python_wrote_beside_it(abrupt, series):
    log = [{"step": step, "loss": 3.0 if step < 200 else 1.0, "grad_norm": float("nan")} for step in range(1, 400)]
    (series / "checkpoint-30").rename(last := series / "checkpoint-399")
    (last / "trainer_state.json").write_text(json.dumps({"best_metric": float("inf"), "log_history": log}, indent=2))
    abrupt("import", series, "--out", series.parent / "run")
    (drop,) = json.loads((series.parent / "run" / "summary.json").read_text())["drops"]
    assert drop["metric"] == "train_loss" and drop["step"] == pytest.approx(200, abs=3)


def test_it_is_not_trained_or_replayed_as_if_it_were_ours(abrupt, imported, tmp_path):
    before = (imported / "metrics.jsonl").read_bytes()
    for arguments in (["resume", "--steps", 40], ["fork", "--out", tmp_path / "fork"]):
        assert "trained elsewhere" in abrupt(arguments[0], imported, *arguments[1:], status=2).stderr
    assert "trained elsewhere" in abrupt("batch", imported, "--step", 8, "--out", tmp_path / "batch", status=2).stderr
    assert (imported / "metrics.jsonl").read_bytes() == before and not (tmp_path / "fork").exists()


@pytest.fixture
def name_as(series):
    """Makes the series one model under each of these names, with no state of Trainer's."""

    def name_as(*names):
        model = (series / "checkpoint-8").rename(series.parent / "model")
        (model / "trainer_state.json").unlink()
        shutil.rmtree(series)
        for name in names:
            shutil.copytree(model, series / name)

    return name_as


def test_the_names_of_published_suites_give_their_steps(abrupt, series, name_as):
    steps = {"step0": 0, "Step30": 30, "ckpt-40": 40, "epoch=1-step=50": 50, "global_step60": 60, "iter_0000070": 70}
    steps |= {"checkpoint-2-step-80": 80, "stage1-step300-tokens1B": 300, "step1K": 1000, "step-1.1k": 1100}
    steps |= {"step_2_000": 2000, "seed_0-step_20k": 20_000, "step_1M": 1_000_000}
    name_as(*steps, "tmp-checkpoint-7")
    (series / "step64").mkdir()
    (series / "latest").symlink_to("step_1M")
    done = abrupt("import", series, "--out", series.parent / "run", "--json")
    assert json.loads(done.stdout)["checkpoints"] == list(steps.values())
    assert "step64 is passed over" in done.stderr
    abrupt("report", series.parent / "run")


@pytest.mark.parametrize("name", ["checkpoint-1-500", "checkpoint_1_500", "step_1.500", "step2B", "footstep9", "best"])
def test_a_model_whose_name_does_not_tell_its_step_is_refused(abrupt, series, name_as, name):
    name_as("step0", name)
    assert f"{name} holds a model, but its name does not tell its step" in refusal(abrupt, series)


def test_trainers_state_tells_a_step_and_must_agree_with_the_name(abrupt, series):
    (series / "checkpoint-16").rename(series / "checkpoint-1-16")
    (series / "checkpoint-30").rename(series / "checkpoint-3")
    assert "checkpoint-3 is named as step 3, but its trainer_state.json says 30" in refusal(abrupt, series)
    (series / "checkpoint-3").rename(series / "final")
    assert abrupt.json("import", series, "--out", series.parent / "run")["checkpoints"] == STEPS


def test_a_checkpoint_that_is_an_adapter_or_has_lost_its_weights_is_refused(abrupt, series):
    (series / "checkpoint-16" / "model.safetensors").rename(
        adapter := series / "checkpoint-16/adapter_model.safetensors"
    )
    assert f"{adapter} is of an adapter" in refusal(abrupt, series)
    adapter.unlink()
    assert "checkpoint-16 has neither model.safetensors" in refusal(abrupt, series)


def test_repeated_weights_and_repeated_matrices_are_told(abrupt, series):
    shutil.copy(series / "checkpoint-8" / "model.safetensors", series / "checkpoint-24")
    name = "gpt_neox.embed_in.weight"
    edit_tensors(series / "checkpoint-16", lambda tensors: tensors | {name: tensors_in(series / "checkpoint-30")[name]})
    warnings = abrupt("import", series, "--out", series.parent / "run").stderr
    assert "checkpoint-8, checkpoint-24 hold the same weights" in warnings
    assert "checkpoint-16, checkpoint-30 differ, but have these unchanged: embed.weight\n" in warnings


def test_folders_that_are_not_one_series_are_refused(abrupt, series):
    shutil.copytree(series / "checkpoint-8", series / "step8")
    assert "are both step 8" in refusal(abrupt, series)
    (series / "step8").rename(series / "step9")
    (series / "step9" / "trainer_state.json").unlink()
    edit_config(series / "step9", {"layer_norm_eps": 0.5})
    assert "step9 holds another model" in refusal(abrupt, series)
    shutil.rmtree(series / "step9")
    os.truncate(series / "checkpoint-16" / "model.safetensors", 5000)
    assert "checkpoint-16/model.safetensors is not a whole" in refusal(abrupt, series)
    for weights in series.glob("*/model.safetensors"):
        weights.rename(weights.with_name("pytorch_model.bin"))
    assert "abrupt.import_hugging_face" in refusal(abrupt, series)


def test_memory_does_not_grow_with_the_number_of_checkpoints(abrupt, tmp_path):
    config = transformers.LlamaConfig(**SIZES | {"hidden_size": 256}, intermediate_size=1024)
    transformers.LlamaForCausalLM(config).save_pretrained(tmp_path / "model")

    def peak_bytes(count):
        (folder := tmp_path / str(count)).mkdir()
        for step in range(count):
            (folder / f"step{step}").symlink_to(tmp_path / "model")
        # A child's peak counts its parent's memory, so a small process stands between.
        command = [sys.executable, "-c", PEAK, abrupt.path, "import", folder, "--out", folder / "run"]
        return 1024 * int(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-1])

    assert peak_bytes(12) - peak_bytes(2) < (tmp_path / "model" / "model.safetensors").stat().st_size
