"""Runs that a sweep trains together, against the same runs trained alone."""

import json

import pytest
from conftest import TINY

MUON = {"type": "muon", "learning_rate": 0.01, "weight_decay": 0.1}


def sweep(abrupt, folder, grid, *arguments, status=0):
    file = folder.with_suffix(".json")
    file.write_text(json.dumps(grid))
    abrupt("sweep", file, "--out", folder, "--jobs", 1, *arguments, status=status)
    return sorted(run.parent for run in folder.glob("*/run.json"))


def weights(run, step):
    return (run / f"checkpoints/{step:09}/weights.safetensors").read_bytes()


def rows(run):
    return [json.loads(line) | {"seconds": None} for line in (run / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    "changes",
    [
        {"model": TINY["model"] | {"zero_token": 0}, "task": TINY["task"] | {"sizes": [3, 4], "columns": 3}},
        {"model": TINY["model"] | {"input": "values", "width": 24}, "optimizer": MUON, "kernels": "fused"},
        {"model": TINY["model"] | {"type": "llama"}, "task": {"type": "histogram", "length": 4, "alphabet": 3}},
    ],
)
def test_runs_trained_together_equal_single_ones_bit_for_bit(abrupt, tmp_path, changes):
    cases = {"plain": {}, "frozen": {"train.freeze": ["mlp"]}, "shallow": {"model.layers": 1}}
    grid = {"base": TINY | changes, "cases": cases, "seeds": [0, 1]}
    singles = sweep(abrupt, tmp_path / "alone", grid)
    runs = sweep(abrupt, tmp_path / "together", grid, "--together", 6)
    assert len(runs) == 6
    for run, alone in zip(runs, singles, strict=True):
        assert weights(run, 20) == weights(alone, 20) != weights(alone, 0)
        assert rows(run) == rows(alone)


def test_one_resumes_alone_and_neither_a_shorter_nor_a_diverging_one_disturbs_it(abrupt, tmp_path):
    cases = {"a": {}, "b": {"train.steps": 3}, "c": {"optimizer.learning_rate": 1e20}}
    runs = sweep(abrupt, tmp_path / "together", {"base": TINY, "cases": cases}, "--together", 3)
    assert [json.loads((run / "summary.json").read_text())["status"] for run in runs] == 2 * ["finished"] + ["diverged"]
    assert "may not repeat" not in abrupt("resume", runs[0], "--steps", 30).stderr
    assert weights(runs[0], 30) == weights(abrupt.train(tmp_path / "alone", {"train.steps": 30}), 30)


def test_a_run_that_fails_takes_no_other_with_it(abrupt, tmp_path):
    study, grid = tmp_path / "study", {"base": TINY, "seeds": [0]}
    sweep(abrupt, study, grid)
    (study / "seed=1").mkdir()
    (study / "seed=1/notes.txt").write_text("in the way")
    sweep(abrupt, study, grid | {"seeds": [0, 1, 2, 3]}, "--together", 3, status=1)
    statuses = [json.loads(line)["status"] for line in (study / "runs.jsonl").read_text().splitlines()]
    assert statuses == ["finished", "crashed", "finished", "finished"]


def test_forks_that_replay_their_parent_together_go_on_as_it_did(abrupt, tmp_path):
    parent = abrupt.train(tmp_path / "parent", {"train.keep_optimizer": "last"})
    runs = sweep(
        abrupt, tmp_path / "forks", {"base": {"run": str(parent), "step": 10}, "seeds": [0, 1]}, "--together", 2
    )
    assert weights(runs[0], 20) == weights(parent, 20) != weights(runs[1], 20)
