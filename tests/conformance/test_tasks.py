"""The tasks' data is what the manual says, drawn here with NumPy, and every command works on the causal ones."""

import json

import numpy as np
import pytest
from conftest import philox
from safetensors.numpy import load_file


def integers(bits, largest):
    return [1 + (int(word) * largest >> 64) for word in bits]


def moving_window_sum(bits):
    question = integers(bits(16), 16)
    return question, 17, [(before + x) % 17 for before, x in zip([0, *question], question, strict=False)]


def histogram(bits):
    question = integers(bits(32), 16)
    return question, 0, [question.count(x) for x in question]


def causal_matrix_completion(bits):
    draws = ((bits(28 + 49) >> 12) + 0.5) / 2**52
    factors = 2 * draws[:28].reshape(14, 2) - 1
    whole = 201 + np.rint(100 * factors[:7] @ factors[7:].T).ravel()
    return np.where(draws[28:] < 0.3, 0, whole), 402, whole


TASKS = {task.__name__: task for task in (moving_window_sum, histogram, causal_matrix_completion)}


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module", params=TASKS)
def run(request, abrupt, tmp_path_factory):
    changes = {"task": {"type": request.param}, "model.type": "gpt2", "seed": 5, "train.eval_size": 9}
    return abrupt.train(tmp_path_factory.mktemp("runs") / request.param, changes)


def test_the_streams_are_the_manuals(abrupt, run, tmp_path):
    abrupt("batch", run, "--step", 17, "--out", tmp_path / "batch")
    abrupt("eval", run, "--out", tmp_path / "held_out")
    for file, place in {"batch": (5, "batch", 17), "held_out": (0, "split/held_out", 0)}.items():
        stored = load_file(tmp_path / file)
        for example, (tokens, targets) in enumerate(zip(stored["tokens"], stored["targets"], strict=True)):
            question, separator, answer = TASKS[run.name](philox(*place, example).random_raw)
            whole = [*question, separator, *answer]
            np.testing.assert_array_equal(tokens, whole[:-1])
            np.testing.assert_array_equal(targets, whole[1:])
    assert (load_file(tmp_path / "batch")["weights"] == np.repeat([0, 1], len(answer))).all()


def test_eval_gives_the_last_row_and_each_row_of_the_ablation(abrupt, run, tmp_path):
    metrics = abrupt.json("eval", run)
    assert {"decoded_accuracy", "exact_match"} < set(metrics)
    assert metrics.items() <= rows(run / "metrics.jsonl")[-1].items()

    abrupt("analyze", run, "ablation", "--steps", 20)
    (row,) = [row for row in rows(run / "analysis" / "ablation.jsonl") if row["scope"] == "all"]
    (tmp_path / "list.json").write_text(json.dumps(row["interventions"]))
    ablated = abrupt.json("eval", run, "--intervene", tmp_path / "list.json")
    assert ablated == pytest.approx({key: row[key] for key in metrics})
    assert ablated["loss"] != metrics["loss"]


def test_heads_are_scored_on_the_places_that_an_answer_needs(abrupt, run, tmp_path):
    abrupt("analyze", run, "attention", "--steps", 20)
    abrupt("eval", run, "--record", "blocks.1.attn.hook_pattern", "--out", tmp_path / "seen")
    seen = load_file(tmp_path / "seen")
    n = seen["tokens"].shape[1] // 2
    shares = {"source": [], "before_source": [], "separator": [], "like_source": []}
    for tokens, pattern in zip(seen["tokens"], seen["blocks.1.attn.hook_pattern"][:, 2], strict=True):
        for source, keys in enumerate(pattern[n:]):
            shares["source"].append(keys[source])
            shares["before_source"].append(keys[source - 1] if source > 0 else 0)
            shares["separator"].append(keys[n] if source > 1 else 0)
            shares["like_source"].append(keys[:n][tokens[:n] == tokens[source]].sum() - keys[source])
    last_head = rows(run / "analysis" / "attention.jsonl")[-1]
    for name, values in shares.items():
        assert last_head[name] == pytest.approx(np.mean(values), rel=1e-4), name


def test_the_analyses_that_fit_run_and_the_others_say_why_not(abrupt, run):
    abrupt("analyze", run, "--steps", 20)
    done = {file.stem for file in (run / "analysis").glob("*.jsonl")}
    general = {"ablation", "attention", "embeddings", "geometry", "patching", "probes", "transplant"}
    assert done == general | {"signatures", "logit_lens", "circuit", "composition", "direct_attribution"}
    assert "needs matrix_completion" in abrupt("analyze", run, "baseline", status=2).stderr


def test_a_model_of_real_inputs_resumes_completes_and_takes_every_analysis(abrupt, tmp_path):
    whole = abrupt.train(tmp_path / "whole", {"model.input": "values"})
    run = abrupt.train(tmp_path / "run", {"model.input": "values", "train.steps": 10})
    abrupt("resume", run, "--steps", 20)
    assert abrupt.json("eval", run) == abrupt.json("eval", whole)

    abrupt("eval", run, "--out", tmp_path / "seen")
    seen = {name: values[0] for name, values in load_file(tmp_path / "seen").items()}
    hidden = seen["tokens"] == 0
    matrix = np.where(hidden, None, seen["targets"].astype(float)).reshape(3, 5)
    (tmp_path / "matrix.json").write_text(json.dumps(matrix.tolist()))
    completed = np.ravel(abrupt.json("complete", tmp_path / "matrix.json", "--run", run)["model"])
    assert hidden.any()
    np.testing.assert_allclose(completed[hidden], seen["predictions"][hidden], atol=1e-5)

    abrupt("analyze", run, "--steps", 20)
    assert len(list((run / "analysis").glob("*.jsonl"))) == 16
    tokens = rows(run / "analysis" / "embeddings.jsonl")[0]
    assert tokens["explained"][0] == pytest.approx(1), "the values' embeddings lie on a line"


@pytest.mark.parametrize(("distribution", "scale"), [("uniform", 5), ("normal", 3), ("laplace", 1.5)])
def test_the_floors_of_clamped_matrices_are_those_of_their_data(abrupt, tmp_path, distribution, scale):
    factors = {"distribution": distribution, "scale": scale}
    run = abrupt.train(tmp_path / "run", {"task.factors": factors, "train.steps": 0, "train.eval_size": 4000})
    abrupt("eval", run, "--out", tmp_path / "data.safetensors")
    squares = (load_file(tmp_path / "data.safetensors")["targets"] ** 2).mean(1)
    floor = json.loads((run / "run.json").read_text())["floors"][0]
    assert (floor["name"], floor["metric"]) == ("copy", "loss_masked")
    assert floor["value"] == pytest.approx(squares.mean(), abs=4 * squares.std() / len(squares) ** 0.5)
