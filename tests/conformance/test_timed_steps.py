"""The runner under scripts/gpu.sh: a failure stops nothing, and a deadline loses nothing."""

import json
import random
import shutil
import sys
import tarfile

from conftest import ROOT

sys.path.insert(0, str(ROOT / "scripts"))
import timed_steps  # noqa: E402
from timed_steps import Steps  # noqa: E402


def outcomes(out):
    return {name: step["outcome"] for name, step in json.loads((out / "status.json").read_text())["steps"].items()}


def test_a_failure_is_recorded_and_only_a_new_version_tries_again(tmp_path):
    def call(version):
        steps = Steps(tmp_path / "work", tmp_path / "out", 60)
        steps.take("build", lambda: None, again=True)
        steps.forget_unless(version)
        steps.take("fails", lambda: steps.run("sh", "-c", "echo $((6 * 7)); exit 3"))
        steps.take("hangs", lambda: steps.run("sleep", 60, limit=0.1))
        steps.take("too long", lambda: None, needs=100)
        assert steps.take("passes", lambda: steps.run("echo", "fine")) == "fine\n"
        steps.collect()
        return (tmp_path / "out/log.txt").read_text().count("42")

    assert [call("a"), call("a"), call("b")] == [1, 1, 2]
    expected = {"build": "passed", "fails": "failed", "hangs": "failed", "too long": "waiting", "passes": "passed"}
    assert outcomes(tmp_path / "out") == expected


def test_training_that_the_deadline_cuts_comes_back_and_goes_on(abrupt, tmp_path):
    run, out = tmp_path / "work/runs/a", tmp_path / "out"
    reached = []
    for _ in range(2):
        shutil.rmtree(out, ignore_errors=True)
        steps = Steps(tmp_path / "work", out, 6)
        training = abrupt.training(
            run, {"train.steps": 10**8, "train.eval_every": 100, "train.checkpoint_every": 10**6}
        )
        steps.take("train", lambda steps=steps, training=training: steps.run(abrupt.path, *training, "--resume"))
        steps.collect()
        assert outcomes(out) == {"train": "unfinished"}
        with tarfile.open(out / "curves.tar.gz") as archive:
            reached.append(json.load(archive.extractfile("runs/a/summary.json"))["final"]["step"])
    assert 0 < reached[0] < reached[1]
    assert sorted(int(step.name) for step in run.glob("checkpoints/[0-9]*")) == [0, *reached]


def test_an_archive_leaves_out_what_would_make_it_too_large(tmp_path, monkeypatch):
    monkeypatch.setattr(timed_steps, "LARGEST_FILE", 300_000)
    steps = Steps(tmp_path, tmp_path / "out", 60)
    for size in (250_000, 100_000, 1000):
        (tmp_path / str(size)).write_bytes(random.Random(size).randbytes(size))
    steps.archive("all.tar.gz", list(tmp_path.glob("[0-9]*")))
    with tarfile.open(tmp_path / "out/all.tar.gz") as archive:
        assert archive.getnames() == ["1000", "100000"]
    assert steps.status["left_out"] == {"all.tar.gz": "250000 and larger files"}
