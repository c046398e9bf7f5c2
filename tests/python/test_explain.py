"""From a run to a tested explanation, on a task whose answer is known."""

import json
import signal
import subprocess
import sys
import time

import abrupt
import pytest

SMALL = {"threads": 1, "device": "cpu"}
BIAS = {"hook": "blocks.0.attn.hook_attn_scores", "action": "bias", "relation": "previous", "amount": 6, "heads": [0]}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return abrupt.train(
        "configs/cpu/markov_chain.json", tmp_path_factory.mktemp("run"), overrides=SMALL, progress=False
    )


def test_analyze_finds_and_dates_the_induction_circuit(run):
    rows = abrupt.analyze(run, ["circuit", "attention", "ablation"], progress=False)["circuit"]
    drop, steps = run.main_drop, sorted({row["step"] for row in rows})
    assert len([step for step in steps if drop["start"] < step < drop["end"]]) >= 2
    assert rows[0]["step"] == 0 and rows[-1]["faithfulness"] > 0.7 > rows[-1]["random_faithfulness"]

    found = json.loads((run.folder / "analysis/findings.json").read_text())["circuit"]
    edge = next(edge for edge in found["edges"] if ".attn." in edge["writer"] and ".attn." in edge["reader"])
    assert (
        found["kinds"][edge["writer"]] == "previous"
        and found["kinds"][edge["reader"].removesuffix(".k")] == "induction"
    )
    assert drop["start"] < edge["appears_at"] <= steps[-1]
    assert any(
        "from the previous-token head 0." in one and "key of the induction head 1." in one for one in run.findings
    )


def test_explain_tells_a_part_that_helps_from_one_that_does_nothing(run, tmp_path):
    parts = [
        {"name": "other data", "kind": "mlp", "changes": {"data_seed": 1000}},
        {"name": "the previous token", "kind": "pattern", "layer": 0, "changes": {"train.interventions": [BIAS]}},
    ]
    result = abrupt.explain(run, tmp_path / "study", seeds=5, parts=parts, progress=False)
    helpful, idle = result["parts"]
    assert helpful["name"] == "the previous token" and helpful["helps"] and not idle["helps"]
    assert helpful["low"] <= helpful["learned_step"] <= result["control"]["learned_step"] / 2

    study = abrupt.Study(tmp_path / "study")
    control, *cells = (cell["p"] for cell in study.summary["cells"])
    assert helpful["p"] == pytest.approx(2 * min(cells)) and idle["p"] == pytest.approx(max(cells))  # Holm's correction
    for row in study.runs:
        assert row["status"] != "learned" or row["final"]["step"] <= row["learned_step"] + 41
    assert abrupt.explain(run, tmp_path / "study", seeds=5, parts=parts, progress=False) == result
    assert result["findings"][-2:] == run.findings[-2:] and "Given the previous token" in run.findings[-2]


def test_the_report_hides_the_folder_that_a_part_came_from(run, tmp_path):
    changes = {"train.freeze": ["position_embedding"], "train.start_from": {"run": str(run.folder)}}
    abrupt.explain(
        run,
        tmp_path / "study",
        seeds=2,
        parts=[{"name": "positions", "kind": "embedding", "changes": changes}],
        progress=False,
    )
    page = (run.folder / "report.html").read_text()
    assert '"name":"positions"' in page and str(run.folder.parent) not in page


def test_the_command_states_its_cost_and_stops_at_an_interrupt(run, tmp_path):
    command = [sys.executable, "-m", "abrupt", "explain", run, "--out", tmp_path / "study", "--jobs", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert "8 seeds of a control" in process.stderr.readline()
        while not list(tmp_path.glob("study/*.learned")) and process.poll() is None:
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert "goes on from here" in process.stderr.read() and process.wait() == 130
    cases = {cell["case"].split("-", 1)[-1] for cell in abrupt.Study(tmp_path / "study").summary["cells"]}
    assert {"control", "pattern-layer-0", "values-layer-1", "mlp-layer-0", "embedding"} <= cases


def test_a_run_without_a_drop_is_refused(tmp_path):
    run = abrupt.train("configs/cpu/markov_chain.json", tmp_path / "run", overrides={"train.steps": 40}, progress=False)
    with pytest.raises(abrupt.InputError, match="no drop to explain"):
        abrupt.explain(run, tmp_path / "study")
