"""A run of each released format version opens, whole. Nothing in tests/stored or tests/release is written again."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

STORED = sorted((Path(__file__).parents[1] / "stored").iterdir())
RELEASE = Path(__file__).parents[1] / "release"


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


def test_a_program_of_the_first_release_finds_in_its_run_and_study_what_it_found_then(abrupt, tmp_path):
    """That release made the study from sweep.json, and printed.json is the program's output when built against it."""
    run, study = shutil.copytree(STORED[0], tmp_path / "run"), shutil.copytree(RELEASE / "study", tmp_path / "study")
    words = [abrupt.path.with_name("abrupt_first_release"), run, study, RELEASE / "sweep.json", tmp_path / "scratch"]
    found = json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)
    expected = json.loads((RELEASE / "printed.json").read_text())
    assert found["stored"].pop("hooks") == expected["stored"].pop("hooks")
    assert found == {key: pytest.approx(value, rel=1e-4, abs=1e-6) for key, value in expected.items()}
    assert (run / "report.html").exists() and (study / "report.html").exists()
