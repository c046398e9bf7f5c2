"""The package does what the command does, and behaves as Python code should."""

import functools
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import abrupt
import numpy as np
import pandas
import pytest
import torch
from tiny import TINY, command, weights_file


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return abrupt.train(TINY, tmp_path_factory.mktemp("runs") / "tiny")


def test_a_run_has_the_commands_bits_whatever_mode_pytorch_is_in(run, tmp_path):
    command("train", run.folder / "config.json", "--out", tmp_path / "command")
    assert weights_file(run) == weights_file(tmp_path / "command")
    threads = torch.get_num_threads()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu"):
            assert weights_file(abrupt.train(TINY, tmp_path / "modes")) == weights_file(run)
        assert (torch.get_default_dtype(), torch.get_num_threads()) == (torch.float64, threads)
    finally:
        torch.set_default_dtype(torch.float32)


def test_tables_are_the_files_rows(run):
    assert run.metrics == [json.loads(line) for line in (run.folder / "metrics.jsonl").read_text().splitlines()]
    assert (run.checkpoints, run.status, run.drops, run.main_drop) == ([0, 10, 20], "finished", [], None)
    tables = abrupt.analyze(run, "ablation", steps="all")
    assert list(pandas.DataFrame(tables["ablation"]).step.unique()) == [0, 10, 20]
    assert run.table("ablation") == tables["ablation"]


def test_resuming_and_forking_repeat_the_run(run, tmp_path):
    short = abrupt.train(TINY, tmp_path / "short", overrides={"train.steps": np.int64(10)})
    assert weights_file(abrupt.fork(short, tmp_path / "fork", overrides={"train.steps": 20})) == weights_file(run)
    assert weights_file(abrupt.resume(short, 20)) == weights_file(run)
    assert abrupt.report(run, short, out=tmp_path / "both.html").path.exists()


def test_evaluate_is_the_commands(run, tmp_path):
    flat = [{"hook": "blocks.0.attn.hook_pattern", "action": "uniform"}]
    (tmp_path / "flat.json").write_text(json.dumps(flat))
    expected = command("eval", run.folder, "--step", 10, "--intervene", tmp_path / "flat.json")
    assert abrupt.evaluate(run, 10, interventions=flat) == expected != abrupt.evaluate(run, 10)


def test_a_sweep_works_after_autograd_has_run(run, tmp_path):
    torch.ones(3, requires_grad=True).sum().backward()
    study = abrupt.sweep(TINY, tmp_path / "study", grid={"model.layers": [1, 2]}, seeds=range(1), jobs=2)
    assert [row["status"] for row in study.runs] == ["finished"] * 2
    assert weights_file(study[study.runs[1]["run"]]) == weights_file(run)


def test_a_sweep_takes_seeds_as_text_and_a_level(tmp_path):
    study = abrupt.sweep(TINY, tmp_path / "study", seeds="0-1", level=1e6, jobs=1)
    assert [(row["seed"], row["learned_step"]) for row in study.runs] == [(0, 0), (1, 0)]
    assert (study.summary["level"], study.summary["cells"][0]["learned"]) == (1e6, 2)
    with pytest.warns(match="no study"):
        assert abrupt.forecast(study["seed=0"], 10, look_ahead=False)["step"] is None


def test_hooks_read_and_edit_activations(run):
    model, batch = run.model_at(), run.held_out()
    output, cache = model.run_with_cache(batch.tokens)
    assert list(cache) == model.hook_names()
    assert batch.score(output)["loss"] == pytest.approx(run.metrics[-1]["loss"], rel=1e-5)
    torch.testing.assert_close(cache["hook_embed"], model.weights["embed.weight"][batch.tokens])

    def fill(pattern, share, hook):
        assert hook.layer() == 1
        pattern[:] = share

    flatten = functools.partial(fill, share=1 / 15)
    name = "blocks.1.attn.hook_pattern"
    expected = abrupt.evaluate(run, interventions=[{"hook": name, "action": "uniform"}])["loss"]
    assert batch.score(model.run_with_hooks(batch, [(name, flatten)]))["loss"] == pytest.approx(expected, rel=1e-5)
    with pytest.raises(ZeroDivisionError):
        model.run_with_hooks(batch, [(name, lambda *_: 1 / 0)])


def test_weights_cross_without_a_copy_and_take_gradients(run):
    model, tokens = run.model_at(), run.held_out().tokens
    before = model(tokens)
    model.run_with_cache(tokens[:1])[1]["hook_pos_embed"].zero_()  # which must not reach the weights
    with pytest.raises(TypeError):
        model.weights["readout.bias"] = torch.zeros(1)
    bias = model.weights["readout.bias"].add_(1).requires_grad_()
    torch.testing.assert_close(model(tokens), before + 1)
    model(tokens).sum().backward()
    assert bias.grad.item() == tokens.numel()


def test_errors_are_exceptions_that_name_the_cause(run, tmp_path):
    with pytest.raises(ValueError, match="did you mean learning_rate"):
        abrupt.train(TINY, tmp_path / "run", overrides={"optimizer.learing_rate": 1})
    with pytest.raises(abrupt.InputError, match="step 7"):
        run.model_at(7)
    with pytest.raises(abrupt.Diverged):
        abrupt.train(TINY, tmp_path / "run", overrides={"optimizer": {"type": "sgd", "learning_rate": 1e30}})


def test_training_lets_other_threads_run_and_stops_on_ctrl_c(tmp_path):
    def interrupt():
        while not (tmp_path / "run" / "checkpoints" / "000000010").exists():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # which a job in the background lacks
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        abrupt.train(TINY, tmp_path / "run", overrides={"train.steps": 10_000})
    stopped = abrupt.Run(tmp_path / "run")
    assert stopped.status == "interrupted" and stopped.checkpoints[-1] == stopped.metrics[-1]["step"]


def test_a_curve_and_its_log_have_the_commands_drop(tmp_path):
    steps = np.arange(0, 2000, 10)
    values = torch.tensor([0.2 + 1 / (1 + math.exp((step - 600) / 20)) for step in steps], dtype=torch.float64)
    pandas.DataFrame({"step": steps, "loss": values}).to_csv(log := tmp_path / "log.csv")
    (drop,) = abrupt.find_drops(steps, values)
    assert drop["step"] == pytest.approx(600, abs=5) and command("drops", log)["drops"] == [drop]
    assert list(abrupt.read_logs(log).values()) == [(steps.tolist(), values.tolist())]
    assert abrupt.report_logs(log, out=tmp_path / "log.html").path.exists()


def test_a_pattern_reads_any_printed_log(tmp_path):
    (log := tmp_path / "log").write_text("5: 2.5, 9\n6: 1.5, 9\n")
    with pytest.raises(abrupt.InputError, match="5: 2.5, 9.*adapt pattern=r'") as refusal:
        abrupt.read_logs(log)
    suggested = str(refusal.value).split("pattern=r")[1].strip("'")
    assert abrupt.read_logs(log, pattern=suggested) == {"log": ([5, 6], [2.5, 1.5])}
    assert abrupt.read_logs(log, pattern=r"(?P<step>\d+): (?P<cost>[\d.]+)") == {"log": ([5, 6], [2.5, 1.5])}


def test_a_curve_without_a_name_has_the_direction_of_its_shape_and_may_diverge():
    steps = range(0, 3000, 10)
    percent = [3 if step < 600 else 97 for step in steps]
    assert [drop["step"] for drop in abrupt.find_drops(steps, percent)] == [595]
    assert abrupt.find_drops(steps, percent, "down") == abrupt.find_drops(steps, percent, metric="loss") == []
    assert abrupt.find_drops(steps, [1 if step < 600 else 2 for step in steps], "up") == []
    assert abrupt.find_divergence(steps, percent) is None

    loss = [2 if step < 600 else 0.25 if step < 900 else 7 for step in steps]
    assert [drop["step"] for drop in abrupt.find_drops(steps, loss)] == [595]
    assert abrupt.find_divergence(steps, loss) == {"metric": "loss", "step": 900, "before": 0.25, "after": 7}


def test_the_package_is_the_command_too(run, tmp_path):
    words = [sys.executable, "-m", "abrupt", "train", "configs/quick.json", "--set", "train.steps=0", "--json"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(done.stdout)["status"] == "finished"


def test_another_pytorch_gets_one_line(tmp_path):
    [record] = shutil.copytree(abrupt.__path__[0], tmp_path / "abrupt").glob("compiled/*/build.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"torch": "2.1.0"}))
    done = subprocess.run([sys.executable, "-c", "import abrupt"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.splitlines()[-1].startswith("ImportError: abrupt was built against PyTorch 2.1.0")
