"""Every tool takes a run with mixed sizes and a masked-only loss."""

import json

import pytest
from test_resume import rows


@pytest.fixture(scope="module")
def mixed(abrupt, tmp_path_factory):
    changes = {"task.columns": 3, "task.sizes": [2, 3, 4], "task.masked_loss_only": True}
    return abrupt.train(tmp_path_factory.mktemp("runs") / "mixed", changes)


def test_each_size_has_its_own_metrics(abrupt, mixed):
    last = rows(mixed)[-1]
    assert last["loss"] == pytest.approx(last["loss_masked"])
    for split in ("2x2", "3x3", "4x4"):
        assert abrupt.json("eval", mixed, "--split", split)["loss"] == pytest.approx(last[f"{split}/loss"], rel=1e-5)


@pytest.mark.parametrize(("split", "side"), [("held_out", 3), ("4x4", 4)])
def test_every_analysis_reads_the_size_of_its_split(abrupt, mixed, split, side):
    left_out = abrupt.json("analyze", mixed, "--steps", 20, "--split", split)["left_out"]
    assert left_out.pop("graph") == "it needs a causal table"
    assert "modular_addition" in left_out.pop("fourier")
    assert set(left_out.values()) == {"it takes long, so it runs only when it is named"}
    table = [json.loads(line) for line in (mixed / "analysis" / "baseline.jsonl").read_text().splitlines()]
    assert [len(row["truth"]) for row in table if row["method"] == "example" and row["split"] == split] == [side]


def test_what_needs_one_size_says_so(abrupt, mixed, tmp_path):
    assert "several sizes" in abrupt("analyze", mixed, "baseline", "--split", "train", status=2).stderr
    mean = 'train.interventions=[{"hook": "hook_embed", "action": "mean"}]'
    assert "one length" in abrupt("fork", mixed, "--out", tmp_path / "fork", "--set", mean, status=2).stderr


def test_a_matrix_of_any_trained_size_is_completed(abrupt, mixed, tmp_path):
    (tmp_path / "matrix.json").write_text("[[0.1, 0.2], [0.3, null]]")
    assert abrupt.json("complete", tmp_path / "matrix.json", "--run", mixed)["model"][0] == [0.1, 0.2]
