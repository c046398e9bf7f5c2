"""Whatever stops a run, it goes on to the same bits, and its files open in their real readers."""

import json
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

LONG = {"train.steps": 600, "train.eval_every": 7, "train.checkpoint_every": 25, "optimizer.type": "swan"}


def rows(run):
    return [json.loads(line) | {"seconds": 0} for line in (run / "metrics.jsonl").read_text().splitlines()]


def status(run):
    return json.loads((run / "summary.json").read_text())["status"]


def checkpoints(run):
    return sorted(run.glob("checkpoints/" + "[0-9]" * 9))


def assert_same(run, expected):
    assert status(run) == "finished"
    assert rows(run) == rows(expected)
    for name in ("weights.safetensors", "optimizer.safetensors"):
        assert (checkpoints(run)[-1] / name).read_bytes() == (checkpoints(expected)[-1] / name).read_bytes()
    events = EventAccumulator(str(run / "tensorboard"), tensor_size_guidance={"scalars": 0}).Reload().Tensors("loss")
    assert [event.step for event in events] == [row["step"] for row in rows(expected)]
    assert [event.tensor_proto.float_val[0] for event in events] == pytest.approx(
        [row["loss"] for row in rows(expected)]
    )


def without_nohup():
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def start(abrupt, run, changes, until):
    """Starts or resumes training, and returns the process once `until` holds, or it has ended."""
    command = [abrupt.path, *abrupt.training(run, changes), "--resume"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, preexec_fn=without_nohup)
    while process.poll() is None and not until():
        time.sleep(0.0005)
    return process


@pytest.fixture(scope="module")
def left_alone(abrupt, tmp_path_factory):
    return abrupt.train(tmp_path_factory.mktemp("runs") / "whole", LONG)


@pytest.mark.parametrize("keep", ["all", "last"])
def test_a_run_killed_again_and_again_ends_the_same(abrupt, left_alone, tmp_path, keep):
    run, changes, delays = tmp_path / "run", LONG | {"train.keep_optimizer": keep}, random.Random(0)
    moments = [run.exists, (run / "config.json").exists]
    moments += [lambda count=count: len(checkpoints(run)) >= count for count in (1, 3, 5, 7)]
    moments += [lambda: any(run.glob("checkpoints/*.partial"))] * 2
    killed = 0
    for number, moment in enumerate(moments):
        process = start(abrupt, run, changes, moment)
        time.sleep(delays.uniform(0, 0.02) if 2 <= number < 6 else 0)
        process.kill()
        killed += process.wait() == -signal.SIGKILL
    assert killed >= 4
    abrupt(*abrupt.training(run, changes), "--resume")
    assert_same(run, left_alone)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP])
def test_a_signal_saves_and_stops(abrupt, tmp_path, stop):
    run = tmp_path / "run"
    process = start(abrupt, run, LONG | {"train.steps": 10**6}, lambda: len(checkpoints(run)) >= 2)
    try:
        assert "another process" in abrupt("resume", run, status=2).stderr
    finally:
        process.send_signal(stop)
    assert process.wait() == 130
    assert status(run) == "interrupted"
    assert rows(run)[-1]["step"] == int(checkpoints(run)[-1].name)


def flip_a_bit(path):
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    path.write_bytes(damaged)


@pytest.mark.parametrize("name", ["weights.safetensors", "optimizer.safetensors", "checkpoint.json"])
@pytest.mark.parametrize("damage", [flip_a_bit, lambda path: path.write_bytes(path.read_bytes()[:-9]), Path.unlink])
def test_a_damaged_checkpoint_is_named_and_passed_over(abrupt, tiny_run, tmp_path, name, damage):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    damage(checkpoints(run)[-1] / name)
    with (run / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"step": 25, "lo')
    assert "000000020" in abrupt("resume", run).stderr
    assert_same(run, tiny_run)


def test_with_no_whole_checkpoint_the_run_is_replayed(abrupt, tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    for checkpoint in checkpoints(run):
        flip_a_bit(checkpoint / "weights.safetensors")
    assert "no whole checkpoint" in abrupt("eval", run, status=2).stderr
    assert "replayed from step 0" in abrupt("resume", run).stderr
    assert_same(run, tiny_run)


def test_a_write_that_fails_leaves_the_last_checkpoint_whole(abrupt, tiny_run, tmp_path):
    """A limit on file sizes stands in for a full disk."""
    run = shutil.copytree(tiny_run, tmp_path / "run")
    shutil.rmtree(checkpoints(run)[-1])
    failed = abrupt(
        "resume", run, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000,) * 2)
    )
    assert "cannot write" in failed.stderr
    assert status(run) == "interrupted"
    assert [path.name for path in sorted((run / "checkpoints").iterdir())] == ["000000000", "000000010"]
    abrupt("resume", run)
    assert_same(run, tiny_run)


@pytest.mark.parametrize("pruned", ["nothing", "checkpoints/*/optimizer.safetensors", "checkpoints/*"])
def test_resuming_a_finished_run_changes_nothing(abrupt, tiny_run, tmp_path, pruned):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    for path in list(run.glob(pruned)):
        (shutil.rmtree if path.is_dir() else Path.unlink)(path)
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file() and path.suffix != ".html"}
    abrupt(*abrupt.training(run), "--resume")
    assert before == {path: path.read_bytes() for path in run.rglob("*") if path.is_file() and path.suffix != ".html"}


def test_an_edited_config_is_refused_and_a_damaged_summary_written_anew(abrupt, tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    config = (run / "config.json").read_text()
    (run / "config.json").write_text(config.replace('"rank": 2', '"rank": 1'))
    assert "task.rank is 2 in run.json and 1 here" in abrupt("resume", run, "--steps", 30, status=2).stderr

    (run / "config.json").write_text(config)
    (run / "summary.json").write_text("")
    abrupt("resume", run)
    assert_same(run, tiny_run)


def test_analysed_rows_outlive_their_checkpoints_and_a_damaged_part_is_redone(abrupt, tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    abrupt("analyze", run, "geometry", "--steps", "all")
    table = (run / "analysis" / "geometry.jsonl").read_text()
    shutil.rmtree(checkpoints(run)[0])
    flip_a_bit(run / "analysis" / "parts" / "geometry" / "held_out" / "000000010.jsonl")
    abrupt("analyze", run, "geometry", "--steps", "all")
    assert (run / "analysis" / "geometry.jsonl").read_text() == table


def test_a_runs_config_repeats_it(abrupt, tiny_run, tmp_path):
    abrupt("train", tiny_run / "config.json", "--out", tmp_path / "again")
    assert_same(tmp_path / "again", tiny_run)
