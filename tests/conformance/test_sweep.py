"""Sweeps as processes: alone, stopped, killed, crashed and under mpirun."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import TINY

RATES = {"base": TINY, "grid": {"optimizer.learning_rate": [1e-3, 1e-2]}, "seeds": [0, 7]}
# Long enough to be caught in the middle of a run.
LONG = RATES | {"base": TINY | {"train": TINY["train"] | {"steps": 600, "eval_every": 20, "checkpoint_every": 50}}}


def write(file, sweep):
    file.write_text(json.dumps(sweep))
    return file


def rows_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def untimed(value):
    if isinstance(value, dict):
        return {key: untimed(inner) for key, inner in value.items() if "seconds" not in key}
    return [untimed(inner) for inner in value] if isinstance(value, list) else value


def tables(study):
    return untimed([rows_of(study / "runs.jsonl"), json.loads((study / "summary.json").read_text())])


def last_weights(run):
    return (max((run / "checkpoints").iterdir()) / "weights.safetensors").read_bytes()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def stat_of(process):
    """The fields of /proc/PID/stat after the name: the state, the parent, …"""
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ["Z", "0"]


def workers_of(sweep):
    return [int(entry.name) for entry in Path("/proc").glob("[0-9]*") if stat_of(entry.name)[1] == str(sweep.pid)]


@pytest.fixture
def start(abrupt):
    """Starts a sweep in a process group of its own, and returns once a checkpoint fits `pattern`."""
    started = []

    def start(file, study, *more, pattern="*,seed=7/checkpoints/000000050"):
        command = [abrupt.path, "sweep", file, "--out", study, *more]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, text=True, start_new_session=True, **pipes))
        wait_until(lambda: any(study.glob(pattern)))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture(scope="module")
def alone(abrupt, tmp_path_factory):
    """The long sweep's file, and its study when left alone."""
    folder = tmp_path_factory.mktemp("alone")
    abrupt("sweep", write(folder / "long.json", LONG), "--out", folder / "study")
    return folder / "long.json", folder / "study"


def test_each_run_equals_its_config_trained_alone(abrupt, tmp_path):
    swan = {"optimizer": {"type": "swan"}, "grid": {"model.layers": [1, 2]}}
    cases = {"swan": swan, "sgd": {"optimizer.type": "sgd", "train": {"steps": 10}}}
    file = write(tmp_path / "s.json", {"base": os.path.relpath(abrupt.config, tmp_path), "cases": cases, "seeds": [3]})
    result = abrupt.json("sweep", file, "--out", tmp_path / "study", "--jobs", 1, "--set", "task.rank=1")
    assert (result["status"], result["runs"]) == ("finished", 3)
    for name, changes in {
        "swan,model.layers=1,seed=3": {"optimizer.type": "swan", "model.layers": 1},
        "swan,model.layers=2,seed=3": {"optimizer.type": "swan"},
        "sgd,seed=3": {"optimizer.type": "sgd", "train.steps": 10},
    }.items():
        swept, single = tmp_path / "study" / name, abrupt.train(tmp_path / name, changes | {"seed": 3, "task.rank": 1})
        assert (swept / "config.json").read_text() == (single / "config.json").read_text()
        assert untimed(rows_of(swept / "metrics.jsonl")) == untimed(rows_of(single / "metrics.jsonl"))
        assert last_weights(swept) == last_weights(single)


def test_a_config_is_swept_over_seeds(abrupt, tmp_path):
    abrupt("sweep", abrupt.config, "--out", tmp_path / "study", "--seeds", "2-3")
    assert [row["run"] for row in rows_of(tmp_path / "study/runs.jsonl")] == ["seed=2", "seed=3"]
    assert last_weights(tmp_path / "study/seed=3") == last_weights(abrupt.train(tmp_path / "run", {"seed": 3}))


def test_each_run_from_a_checkpoint_equals_its_fork_made_alone(abrupt, tiny_run, tmp_path):
    cases = {"same": {}, "slow": {"optimizer": {"learning_rate": 1e-3}}}
    file = write(tmp_path / "s.json", {"base": {"run": str(tiny_run), "step": 10}, "cases": cases, "seeds": [0, 5]})
    study = tmp_path / "study"
    assert abrupt.json("sweep", file, "--out", study)["statuses"] == {"finished": 4}
    changes = ["--set=optimizer.learning_rate=1e-3", "--set=data_seed=5"]
    abrupt("fork", tiny_run, "--step", 10, "--out", tmp_path / "fork", *changes)
    assert last_weights(study / "slow,seed=5") == last_weights(tmp_path / "fork")
    assert last_weights(study / "same,seed=0") == last_weights(tiny_run) != last_weights(study / "same,seed=5")

    assert "another config" in abrupt("sweep", file, "--out", study, "--set=train.batch_size=3", status=2).stderr
    assert "cannot change" in abrupt("sweep", file, "--out", tmp_path / "no", "--set=model.width=24", status=2).stderr
    assert not (tmp_path / "no").exists()


def test_a_widened_grid_reuses_its_runs_and_another_base_is_refused(abrupt, tmp_path):
    study = tmp_path / "study"
    abrupt("sweep", write(tmp_path / "s.json", RATES | {"seeds": [0]}), "--out", study)
    before = {file: file.stat().st_mtime_ns for file in study.glob("*seed*/**/*")}
    wider = write(tmp_path / "s.json", RATES | {"grid": {"optimizer.learning_rate": [1e30, 0.010, 1.0e-3]}})
    plan = abrupt.json("sweep", wider, "--out", study, "--dry-run")["runs"]
    assert [run["status"] for run in plan] == ["waiting", "finished", "finished", "waiting", "waiting", "waiting"]
    result = abrupt.json("sweep", wider, "--out", study)
    assert result["statuses"] == {"diverged": 2, "finished": 4}
    assert before == {file: file.stat().st_mtime_ns for file in before}

    whole = tables(study)
    refusal = abrupt("sweep", wider, "--out", study, "--set", "task.rank=1", status=2)
    assert "task.rank is 2 there and 1 here" in refusal.stderr
    assert tables(study) == whole


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"grid": {"model.heads": [3, 5]}}, "in the cell model.heads=5: model.heads is 5"),
        ({"grid": {"optimizer.learing_rate": [1]}}, "did you mean learning_rate"),
        ({"grid": {"train.batch_size": [1, 1e9]}}, "GB of memory"),
        ({"grid": {"device": ["cpu", "cuda:99"]}}, "CUDA devices"),
        ({"grid": {f"key{i}": list(range(100)) for i in range(50)}}, "past the limit of 100000"),
        ({"seeds": "0-18446744073709551615"}, "past the limit of 100000"),
        ({"gird": {}}, "did you mean grid"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_is_written(abrupt, tmp_path, change, words):
    done = abrupt("sweep", write(tmp_path / "s.json", RATES | change), "--out", tmp_path / "study", status=2)
    assert words in done.stderr
    assert not (tmp_path / "study").exists()


def test_a_folder_that_holds_something_else_is_refused(abrupt, tiny_run, tmp_path):
    before = sorted(tiny_run.iterdir())
    assert "empty folder" in abrupt("sweep", write(tmp_path / "s.json", RATES), "--out", tiny_run, status=2).stderr
    assert sorted(tiny_run.iterdir()) == before


def test_a_killed_sweep_leaves_no_worker_and_ends_as_one_left_alone(abrupt, alone, start, tmp_path):
    sweep = start(alone[0], tmp_path, "--jobs=2")
    workers = workers_of(sweep)
    sweep.kill()
    assert workers
    wait_until(lambda: all(stat_of(worker)[0] == "Z" for worker in workers))
    assert "running" in {
        run["status"] for run in abrupt.json("sweep", alone[0], "--out", tmp_path, "--dry-run")["runs"]
    }
    abrupt("sweep", alone[0], "--out", tmp_path)
    assert tables(tmp_path) == tables(alone[1])
    for run in alone[1].glob("*seed*"):
        assert last_weights(tmp_path / run.name) == last_weights(run)


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_a_stopped_sweep_leaves_tables_of_what_has_ended(abrupt, alone, start, tmp_path, send, number):
    sweep = start(alone[0], tmp_path, "--jobs=1")
    send(sweep.pid, number)
    assert sweep.wait(timeout=60) == 130
    rows, summary = tables(tmp_path)
    assert [row["status"] for row in rows] == ["finished", "finished", "interrupted", "waiting"]
    assert [cell["counted"] for cell in summary["cells"]] == [1, 1]
    assert (tmp_path / "report.html").exists()
    abrupt("sweep", alone[0], "--out", tmp_path)
    assert tables(tmp_path) == tables(alone[1])


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_a_crash_costs_one_run_until_the_sweep_is_repeated(abrupt, alone, start, tmp_path, number):
    sweep = start(alone[0], tmp_path, "--jobs=1")
    (worker,) = workers_of(sweep)
    resource.prlimit(worker, resource.RLIMIT_CORE, (0, 0))
    os.kill(worker, number)
    assert sweep.wait(timeout=120) == 1
    rows, _ = tables(tmp_path)
    assert [row["status"] for row in rows] == ["finished", "finished", "crashed", "finished"]
    assert f"signal {number:d}" in rows[2]["error"]
    abrupt("sweep", alone[0], "--out", tmp_path)
    assert tables(tmp_path) == tables(alone[1])


def test_two_ranks_share_the_runs_and_give_the_same_tables(abrupt, alone, tmp_path):
    if not shutil.which("mpirun"):
        pytest.skip("mpirun is not on the PATH")
    ranks = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--host", "localhost:2", "-np", "2"]
    command = [*ranks, abrupt.path, "sweep", alone[0], "--out", tmp_path, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["statuses"] == {"finished": 4}
    assert tables(tmp_path) == tables(alone[1])
    # Each run was started once, and as a rank trains one at a time, two that overlap were on two ranks.
    runs = list(tmp_path.glob("*seed*"))
    assert [len(list((run / "tensorboard").iterdir())) for run in runs] == [1] * 4
    spans = sorted([(run / name).stat().st_mtime_ns for name in ("config.json", "summary.json")] for run in runs)
    assert max(sum(first <= start < last for first, last in spans) for start, _ in spans) == 2


def test_the_last_index_of_a_job_array_writes_the_tables(abrupt, alone, tmp_path):
    for index in (2, 0, 3, 1):
        assert not (tmp_path / "runs.jsonl").exists()
        row = abrupt.json("sweep", alone[0], "--out", tmp_path, "--index", index)
        assert untimed(row) == tables(alone[1])[0][index]
    assert tables(tmp_path) == tables(alone[1])
    assert "4 runs count from 0" in abrupt("sweep", alone[0], "--out", tmp_path, "--index", 4, status=2).stderr


def test_one_worker_trains_many_runs_in_flat_memory(start, tmp_path):
    short = TINY | {"train": TINY["train"] | {"steps": 2}}
    file, study = write(tmp_path / "s.json", {"base": short, "seeds": "0-119"}), tmp_path / "study"
    sweep = start(file, study, "--jobs=1", pattern="seed=20/summary.json")
    processes = [sweep.pid, *workers_of(sweep)]

    def resident():
        return [int(stat_of(process)[21]) * os.sysconf("SC_PAGESIZE") for process in processes]

    early = resident()
    wait_until((study / "seed=100").exists)
    assert max(late - first for late, first in zip(resident(), early, strict=True)) < 2**21
    assert [sweep.pid, *workers_of(sweep)] == processes
    assert sweep.wait(timeout=120) == 0


def test_under_auto_a_cell_keeps_the_precision_of_its_stored_runs(abrupt, tmp_path):
    chosen = abrupt.json("bench", write(tmp_path / "auto.json", TINY | {"precision": "auto"}), "--steps", 1)[
        "precision"
    ]
    stored = "int16" if chosen == "fp32" else "fp32"
    for precision, seeds in [(stored, [0]), ("auto", [0, 1])]:
        sweep = write(tmp_path / "sweep.json", {"base": TINY | {"precision": precision}, "seeds": seeds})
        abrupt("sweep", sweep, "--out", tmp_path / "study")
    assert json.loads((tmp_path / "study/seed=1/config.json").read_text())["precision"] == stored
