"""Runs that a sweep trains together, against the same runs trained alone."""

import json

import numpy as np
import pytest
from conftest import TINY
from safetensors.numpy import load_file

SGD = {"type": "sgd", "learning_rate": 0.05, "momentum": 0.9}  # Adam would blow up the rounding of a zero gradient


def sweep(abrupt, folder, grid, *arguments, status=0):
    file = folder.with_suffix(".json")
    file.write_text(json.dumps(grid))
    abrupt("sweep", file, "--out", folder, "--jobs", 1, *arguments, status=status)
    return sorted(run.parent for run in folder.glob("*/run.json"))


def weights(run, step):
    return load_file(run / f"checkpoints/{step:09}/weights.safetensors")


def assert_moved_alike(run, alone, step):
    """Rounding is 6e-8 an operation. A wrong gradient would be off by a share of the whole change."""
    first, last, expected = weights(alone, 0), weights(run, step), weights(alone, step)
    change = max(np.abs(expected[name] - first[name]).max() for name in first)
    assert change > 1e-2
    for name in first:
        np.testing.assert_allclose(last[name], expected[name], rtol=0, atol=1e-4 * change, err_msg=name)


@pytest.mark.parametrize(
    "changes",
    [
        {"model": TINY["model"] | {"zero_token": 0}, "task": TINY["task"] | {"sizes": [3, 4], "columns": 3}},
        {"model": TINY["model"] | {"input": "values"}, "optimizer": {"type": "swan", "fallback": SGD}},
        {"model": TINY["model"] | {"type": "llama"}, "task": {"type": "histogram", "length": 4, "alphabet": 3}},
    ],
)
def test_runs_trained_together_agree_with_single_ones_over_twenty_steps(abrupt, tmp_path, changes):
    cases = {"plain": {}, "frozen": {"train.freeze": ["mlp"]}, "shallow": {"model.layers": 1}}
    grid = {"base": TINY | {"optimizer": SGD} | changes, "cases": cases, "seeds": [0, 1]}
    singles = sweep(abrupt, tmp_path / "alone", grid)
    runs = sweep(abrupt, tmp_path / "together", grid, "--together", 6)
    assert len(runs) == 6
    for run, alone in zip(runs, singles, strict=True):
        assert json.loads((run / "run.json").read_text())["kernels"] == "batched"
        assert_moved_alike(run, alone, 20)


def test_one_resumes_alone_and_neither_a_shorter_nor_a_diverging_one_disturbs_it(abrupt, tmp_path):
    cases = {"a": {}, "b": {"train.steps": 3}, "c": {"optimizer.learning_rate": 1e20}}
    grid = {"base": TINY | {"optimizer": SGD}, "cases": cases}
    runs = sweep(abrupt, tmp_path / "together", grid, "--together", 3)
    assert [json.loads((run / "summary.json").read_text())["status"] for run in runs] == 2 * ["finished"] + ["diverged"]
    assert "batched" in abrupt("resume", runs[0], "--steps", 30).stderr
    assert_moved_alike(runs[0], abrupt.train(tmp_path / "alone", {"optimizer": SGD, "train.steps": 30}), 30)


def test_a_run_that_fails_takes_no_other_with_it(abrupt, tmp_path):
    study, grid = tmp_path / "study", {"base": TINY, "seeds": [0]}
    sweep(abrupt, study, grid)
    (study / "seed=1").mkdir()
    (study / "seed=1/notes.txt").write_text("in the way")
    sweep(abrupt, study, grid | {"seeds": [0, 1, 2, 3]}, "--together", 3, status=1)
    statuses = [json.loads(line)["status"] for line in (study / "runs.jsonl").read_text().splitlines()]
    assert statuses == ["finished", "crashed", "finished", "finished"]


def test_forks_replay_their_parent_alone_before_they_train_together(abrupt, tmp_path):
    parent = abrupt.train(tmp_path / "parent", {"optimizer": SGD, "train.keep_optimizer": "last"})
    runs = sweep(
        abrupt, tmp_path / "forks", {"base": {"run": str(parent), "step": 10}, "seeds": [0, 1]}, "--together", 2
    )
    assert_moved_alike(runs[0], parent, 20)
