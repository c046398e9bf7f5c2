"""Runs and studies whose files were lost, cut, edited or mixed up."""

import contextlib
import json
import os
import resource
import shutil
import subprocess
import time
from pathlib import Path

import pytest


def timeless(run):
    lines = (run / "metrics.jsonl").read_text().splitlines()
    return [{key: value for key, value in json.loads(line).items() if key != "seconds"} for line in lines]


def weights(run, step=20):
    return (run / "checkpoints" / f"{step:09}" / "weights.safetensors").read_bytes()


@pytest.fixture
def run(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "run")


def change_a_digit(text):
    place = text.index('"loss":', text.index('"step":15')) + 10
    return text[:place] + str((int(text[place]) + 1) % 10) + text[place + 1 :]


DAMAGE = {
    "empty": lambda text: "",
    "cut": lambda text: text[: len(text) // 2],
    "digit": change_a_digit,
    "zeroed": lambda text: text[:300] + "\0" * 40 + text[340:],
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_lost_rows_are_named_and_then_replayed_by_resume_and_in_a_fork(abrupt, tiny_run, run, tmp_path, damage):
    metrics = run / "metrics.jsonl"
    metrics.write_text(damage(metrics.read_text()))
    assert "lost or changed" in abrupt("report", run).stderr
    abrupt("fork", run, "--out", tmp_path / "fork")
    assert timeless(tmp_path / "fork") == timeless(tiny_run)

    assert "replayed" in abrupt("resume", run).stderr
    assert timeless(run) == timeless(tiny_run) and weights(run) == weights(tiny_run)
    assert "warning" not in abrupt("resume", run).stderr


def test_the_last_row_is_replayed_where_it_is_off_the_cadence(abrupt, tmp_path):
    run = abrupt.train(tmp_path / "run", {"train.steps": 13})
    whole = timeless(run)
    lines = (run / "metrics.jsonl").read_text().splitlines(keepends=True)
    (run / "metrics.jsonl").write_text("".join(lines[:-1]))
    abrupt("resume", run)
    assert timeless(run) == whole and whole[-1]["step"] == 13


def test_rows_saved_by_another_editor_are_no_damage(abrupt, run):
    lines = (run / "metrics.jsonl").read_text().splitlines()
    (run / "metrics.jsonl").write_bytes("\r\n\r\n".join(json.dumps(json.loads(x)) for x in lines).encode("utf-8-sig"))
    assert "warning" not in abrupt("resume", run).stderr


def test_a_replay_that_does_not_meet_the_checkpoint_changes_nothing(abrupt, run, tmp_path):
    other = abrupt.train(tmp_path / "other", {"optimizer.learning_rate": 0.02})
    shutil.copytree(other / "checkpoints" / "000000020", run / "checkpoints" / "000000020", dirs_exist_ok=True)
    before = (run / "metrics.jsonl").read_bytes()
    assert "the replay ends at other weights" in abrupt("resume", run).stderr
    assert (run / "metrics.jsonl").read_bytes() == before and weights(run) == weights(other)


def test_a_zeroed_row_after_the_last_checkpoint_of_a_killed_run_is_passed_over(abrupt, tiny_run, run):
    shutil.rmtree(run / "checkpoints" / "000000020")
    (run / "summary.json").write_text('{"status": "running"}')
    lines = (run / "metrics.jsonl").read_text().splitlines()
    (run / "metrics.jsonl").write_text("\n".join([*lines[:3], "\0" * len(lines[3]), lines[4], ""]))
    abrupt("resume", run)
    assert timeless(run) == timeless(tiny_run) and weights(run) == weights(tiny_run)


def test_resuming_to_an_early_step_does_not_delete_the_rows_of_a_pruned_run(abrupt, tiny_run, run, tmp_path):
    for step in (10, 20):
        shutil.rmtree(run / "checkpoints" / f"{step:09}")
    assert "would delete" in abrupt("resume", run, "--steps", 10, status=2).stderr
    assert timeless(run) == timeless(tiny_run)
    abrupt("fork", run, "--out", tmp_path / "fork", "--set", "train.steps=10")  # as the message advises
    assert weights(tmp_path / "fork", 10) == weights(tiny_run, 10)


@pytest.mark.parametrize("key", ["init_seed", "data_seed"])
def test_a_checkpoint_of_another_seed_is_named(abrupt, run, tmp_path, key):
    other = abrupt.train(tmp_path / "other", {key: 1})
    shutil.copytree(other / "checkpoints" / "000000020", run / "checkpoints" / "000000020", dirs_exist_ok=True)
    assert "from another run" in abrupt("eval", run).stderr
    assert "from another run" in abrupt("resume", run, "--steps", 25, status=2).stderr
    assert "from another run" in abrupt("fork", run, "--out", tmp_path / "fork", status=2).stderr


def test_reports_written_at_once_all_succeed_and_leave_nothing_behind(abrupt, run):
    abrupt("report", run)
    whole = (run / "report.html").stat().st_size
    writers = [subprocess.Popen([abrupt.path, "report", run], stdout=subprocess.DEVNULL) for _ in range(6)]
    assert [writer.wait() for writer in writers] == [0] * 6
    assert (run / "report.html").stat().st_size == whole and not list(run.glob(".*.partial"))


def test_a_damaged_summary_is_rebuilt_by_the_report(abrupt, tiny_run, run):
    (run / "summary.json").write_text("")
    abrupt("report", run)
    assert json.loads((run / "summary.json").read_text()) == json.loads((tiny_run / "summary.json").read_text())


def test_finished_forks_are_found_after_their_parent_is_deleted(abrupt, run, tmp_path):
    fork = ["fork", run, "--step", 10, "--set", "data_seed=1", "--out", tmp_path / "fork", "--resume"]
    (tmp_path / "forks.json").write_text(json.dumps({"base": {"run": str(run), "step": 10}, "seeds": [1, 2]}))
    sweep = ["sweep", tmp_path / "forks.json", "--out", tmp_path / "study"]
    forked, swept = abrupt.json(*fork), abrupt.json(*sweep)
    shutil.rmtree(run)
    assert abrupt.json(*fork) == forked and abrupt.json(*sweep) == swept
    assert "no run folder" in abrupt(*fork, "--set", "optimizer.learning_rate=1", status=2).stderr
    assert "no run folder" in abrupt(*sweep, "--seeds", "1-3", status=2).stderr


def test_a_damaged_run_is_marked_and_the_rest_of_its_study_goes_on(abrupt, tmp_path):
    sweep = ["sweep", abrupt.config, "--out", tmp_path / "study", "--seeds"]
    abrupt(*sweep, 0)
    (tmp_path / "study" / "seed=0" / "run.json").write_text("")
    assert "run.json" in abrupt(*sweep, "0-1", status=1).stderr
    rows = [json.loads(line) for line in (tmp_path / "study" / "runs.jsonl").read_text().splitlines()]
    assert [row["status"] for row in rows] == ["damaged", "finished"]


def test_more_threads_than_fit_the_memory_are_refused_by_name(abrupt, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, 8 << 20))
        resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))

    if os.environ.get("ABRUPT_TEST_DEVICE", "cpu") != "cpu":
        pytest.skip("CUDA does not start under a cap on addresses")
    done = abrupt(*abrupt.training(tmp_path / "run", {"threads": 1000}), status=2, preexec_fn=cap)
    assert "threads is 1000" in done.stderr and not (tmp_path / "run").exists()


def parent_of(pid):
    with contextlib.suppress(OSError):
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def test_a_sweeps_workers_are_fresh_starts_of_the_program(abrupt, tmp_path):
    arguments = ["sweep", abrupt.config, "--out", tmp_path / "study", "--set", "train.steps=100000"]
    sweep = subprocess.Popen([abrupt.path, *arguments], stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    try:
        while not (tmp_path / "study" / "seed=0" / "metrics.jsonl").exists():
            assert sweep.poll() is None
            time.sleep(0.05)
        workers = [pid for pid in os.listdir("/proc") if pid.isdigit() and parent_of(pid) == sweep.pid]
        # A forked process would show the environment that its parent was started with.
        assert workers and all(b"ABRUPT_WORKER=" in Path(f"/proc/{worker}/environ").read_bytes() for worker in workers)
    finally:
        sweep.terminate()
        sweep.wait()
