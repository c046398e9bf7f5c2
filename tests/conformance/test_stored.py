"""A run of each released format version opens, whole. The folders in tests/stored are never written again."""

import json
import shutil
from pathlib import Path

import pytest

STORED = sorted((Path(__file__).parents[1] / "stored").iterdir())


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_run_is_measured_replayed_analysed_and_trained_on(abrupt, stored, tmp_path):
    run = shutil.copytree(stored, tmp_path / "run")
    metrics = rows(stored / "metrics.jsonl")
    abrupt("train", run / "config.json", "--out", tmp_path / "again")
    for row, again in zip(metrics, rows(tmp_path / "again" / "metrics.jsonl"), strict=True):
        assert again["loss"] == pytest.approx(row["loss"], rel=1e-4)
    for row in (metrics[0], metrics[-1]):
        assert abrupt.json("eval", run, "--step", row["step"])["loss"] == pytest.approx(row["loss"], rel=1e-5)

    assert "passing over" not in abrupt("resume", run, "--steps", 4).stderr
    abrupt("resume", tmp_path / "again", "--steps", 4)
    assert rows(run / "metrics.jsonl")[:3] == metrics
    expected = rows(tmp_path / "again" / "metrics.jsonl")[-1]["loss"]
    assert rows(run / "metrics.jsonl")[-1]["loss"] == pytest.approx(expected, rel=1e-4)

    abrupt("analyze", run, "copying", "--steps", 4)
    assert rows(run / "analysis" / "copying.jsonl")[:6] == rows(stored / "analysis" / "copying.jsonl")
