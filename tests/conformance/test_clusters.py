"""What a cluster does to a job: Slurm's tasks, and file systems without locks."""

import json
import os

from conftest import BIN

NO_LOCKS = os.environ | {"LD_PRELOAD": str(BIN / "libabrupt_no_locks.so")}
SRUN_TASK = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}


def test_without_locks_a_run_trains_with_a_warning(abrupt, tiny_run, tmp_path):
    assert "has no locks" in abrupt(*abrupt.training(tmp_path), env=NO_LOCKS).stderr
    weights = "checkpoints/000000020/weights.safetensors"
    assert (tmp_path / weights).read_bytes() == (tiny_run / weights).read_bytes()
    assert "has no locks" in abrupt("analyze", tmp_path, "copying", env=NO_LOCKS).stderr


def test_without_locks_one_process_sweeps_and_several_are_refused(abrupt, tmp_path):
    sweep = ["sweep", abrupt.config, "--seeds", "0-1", "--out", tmp_path]
    assert "--index" in abrupt(*sweep, env=NO_LOCKS | SRUN_TASK, status=2).stderr
    assert "has no locks" in abrupt(*sweep, env=NO_LOCKS).stderr
    rows = map(json.loads, (tmp_path / "runs.jsonl").read_text().splitlines())
    assert [row["status"] for row in rows] == ["finished"] * 2


def test_tasks_that_mpi_does_not_connect_are_refused_by_name(abrupt, tmp_path):
    done = abrupt(*abrupt.training(tmp_path / "run"), env=os.environ | SRUN_TASK, status=2)
    assert "srun --mpi=pmix" in done.stderr
    assert not (tmp_path / "run").exists()
