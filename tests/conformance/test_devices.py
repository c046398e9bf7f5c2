"""The commands, the analyses and the Python package on a device other than the CPU, against the CPU's results.

That device is the GPU that ABRUPT_TEST_DEVICE names, or else the stand-in of tests/stand_in_device/.
"""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from conftest import BIN, ROOT, TINY
from safetensors.numpy import load_file

DEVICE = "stand_in" if TINY["device"] == "cpu" else TINY["device"]
STAND_IN = os.environ | {"LD_PRELOAD": str(BIN / "libabrupt_stand_in_device.so")}
ENVIRONMENT = STAND_IN if DEVICE == "stand_in" else None
# Adam and the whitening rules would blow up the rounding of a gradient that is zero.
SMOOTH = {"precision": "fp32", "model.width": 24, "optimizer": {"type": "sgd", "learning_rate": 0.05, "momentum": 0.9}}

DETERMINED = "ablation attention attribution baseline connectivity copying curvature floors generalization geometry"
DETERMINED += " gradient_noise logit_lens patching signatures transplant"
# learning_coefficient takes minutes on the stand-in, so only its sampler runs there, in tests/solvers/.
OTHERS = "embeddings probes quantization trajectories transport"


@pytest.fixture(scope="module")
def runs(abrupt, tmp_path_factory):
    """The same run, trained on the CPU and on the device."""
    folder = tmp_path_factory.mktemp("devices")
    for device in ("cpu", DEVICE):
        abrupt(*abrupt.training(folder / device, SMOOTH | {"device": device}), env=ENVIRONMENT)
    return folder / "cpu", folder / DEVICE


def weights(run, step=20):
    return load_file(run / f"checkpoints/{step:09}/weights.safetensors")


def table(run, analysis):
    return [json.loads(line) for line in (run / f"analysis/{analysis}.jsonl").read_text().splitlines()]


def numbers(value):
    if isinstance(value, dict | list):
        return [number for part in (value.values() if isinstance(value, dict) else value) for number in numbers(part)]
    return [value] if isinstance(value, float) else []


def test_the_weights_move_as_on_the_cpu(runs):
    on_cpu, on_device = runs
    record = json.loads((on_device / "run.json").read_text())
    assert (record["device"], record["instruction_set"]) == (f"{DEVICE}:0", "libtorch")
    first, expected = weights(on_cpu, 0), weights(on_cpu)
    change = max(np.abs(expected[name] - first[name]).max() for name in first)
    for name, value in weights(on_device).items():
        np.testing.assert_allclose(value, expected[name], rtol=0, atol=1e-4 * change, err_msg=name)


@pytest.mark.parametrize("analysis", DETERMINED.split() + OTHERS.split())
def test_an_analysis_gives_the_table_that_the_cpu_gives(abrupt, runs, analysis):
    for run in runs:
        abrupt("analyze", run, analysis, "--steps", 20, env=ENVIRONMENT)
    expected, found = (table(run, analysis) for run in runs)
    assert [row.keys() for row in found] == [row.keys() for row in expected] != []
    if analysis in DETERMINED.split():  # the others sample, round, cluster, or fit more values than they have
        np.testing.assert_allclose(numbers(found), numbers(expected), rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize("kernels", ["tuned", "fused"])
@pytest.mark.parametrize("optimizer", ["adamw", "sgd", "swan", "muon", "sinkgd"])
def test_a_resumed_run_and_a_fork_equal_the_run_left_alone(abrupt, tmp_path, optimizer, kernels):
    changes = {"device": DEVICE, "precision": "bf16", "model.width": 24, "optimizer": {"type": optimizer}}
    changes["kernels"] = kernels
    abrupt(*abrupt.training(tmp_path / "whole", changes), env=ENVIRONMENT)
    abrupt(*abrupt.training(tmp_path / "resumed", changes | {"train.steps": 7}), env=ENVIRONMENT)
    abrupt("resume", tmp_path / "resumed", "--steps", 20, env=ENVIRONMENT)
    abrupt("fork", tmp_path / "whole", "--step", 10, "--out", tmp_path / "fork", env=ENVIRONMENT)
    for run in ("resumed", "fork"):
        np.testing.assert_equal(weights(tmp_path / run), weights(tmp_path / "whole"))


def test_a_model_keeps_its_loss_through_export_import_and_growth(abrupt, runs, tmp_path):
    def loss(run, *arguments):
        return json.loads(abrupt("eval", run, *arguments, "--json", env=ENVIRONMENT).stdout)["loss"]

    on_cpu, run = runs
    abrupt("export", run, "--out", tmp_path / "bert", env=ENVIRONMENT)
    config = ["--config", run / "config.json"]
    abrupt("import", tmp_path / "bert", *config, "--out", tmp_path / "imported", env=ENVIRONMENT)
    abrupt("fork", run, "--step", 10, "--out", tmp_path / "grown", "--set", "model.layers=4", env=ENVIRONMENT)
    abrupt("quantize", run, "--out", tmp_path / "8bit", "--weight-bits", 8, "--activation-bits", 8, env=ENVIRONMENT)
    assert loss(tmp_path / "imported") == pytest.approx(loss(on_cpu), rel=1e-4)
    assert loss(tmp_path / "grown", "--step", 10) == pytest.approx(loss(on_cpu, "--step", 10), rel=1e-4)
    assert loss(tmp_path / "8bit") == pytest.approx(loss(on_cpu), rel=0.05)


def test_the_python_package_reads_and_edits_activations_on_the_device(runs):
    pytest.importorskip("abrupt")  # scripts/gpu.sh builds only the command
    program = """
import sys, types, torch, abrupt
if sys.argv[3] == "stand_in":
    torch._register_device_module("stand_in", types.ModuleType("stand_in"))
results = []
for folder in sys.argv[1:3]:
    run = abrupt.Run(folder)
    model, batch = run.model_at(), run.held_out()
    output, cache = model.run_with_cache(batch.tokens)
    halved = model.run_with_hooks(batch.tokens, [("blocks.0.attn.hook_z", lambda z, hook: z / 2)])
    results.append([output.cpu(), cache["blocks.1.attn.hook_pattern"].cpu(), halved.cpu(), batch.score(halved)["loss"]])
torch.testing.assert_close(results[1], results[0], rtol=1e-3, atol=1e-4)
print(output.device.type)
"""
    done = subprocess.run(
        [sys.executable, "-c", program, *runs, DEVICE], env=ENVIRONMENT, capture_output=True, text=True
    )
    assert done.stdout.strip() == DEVICE, done.stderr


@pytest.mark.skipif(DEVICE != "stand_in", reason="only the stand-in counts")
def test_a_step_of_the_papers_model_takes_under_500_launches_and_never_waits(abrupt, tmp_path):
    def counts(steps):
        """Neither the width nor the batch changes them. A benchmark of up to 10 steps waits once, at its end."""
        narrow = ["--set=device=stand_in", "--set=precision=bf16", "--set=model.width=32", "--set=train.batch_size=2"]
        file = tmp_path / "counts"
        environment = STAND_IN | {"ABRUPT_STAND_IN_COUNTS": str(file)}
        abrupt("bench", ROOT / "configs/paper/main.json", "--steps", steps, *narrow, env=environment)
        return np.loadtxt(file)

    launches, synchronizations = counts(3) - counts(2)
    assert 100 < launches <= 500
    assert synchronizations == 0


@pytest.mark.skipif(DEVICE != "stand_in", reason="only the stand-in is tested")
def test_the_stand_in_refuses_a_mix_of_devices_and_a_read_from_the_host():
    program = """
import ctypes, types, torch
torch._register_device_module("stand_in", types.ModuleType("stand_in"))
on_device = torch.ones(3).to("stand_in")
try:
    on_device.dot(torch.ones(3))
except RuntimeError as error:
    print(error, flush=True)
ctypes.string_at(on_device.data_ptr(), 4)
"""
    done = subprocess.run([sys.executable, "-c", program], env=STAND_IN, capture_output=True, text=True)
    assert "got its tensor on the CPU" in done.stdout
    assert done.returncode == -signal.SIGSEGV
