"""The analyses against the same done to Hugging Face's BERT, and against NumPy."""

import contextlib
import json
import shutil
import signal
import subprocess

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import AttentionInterface, BertForTokenClassification

ROWS, COLUMNS, LAYERS, HEADS = 3, 5, 2, 3
TESTED, FITTED = 256, 2048
STEP, LAST_STEP = 10, 20


def attention_with_uniform_heads(module, query, key, value, attention_mask, scaling, **_):
    pattern = (query @ key.mT * scaling).softmax(-1)
    pattern[:, getattr(module, "uniform_heads", [])] = 1 / pattern.shape[-1]
    return (pattern @ value).transpose(1, 2), pattern


AttentionInterface.register("with_uniform_heads", attention_with_uniform_heads)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def run(abrupt, tmp_path_factory):
    """A run whose held-out data is just what the probes take."""
    folder = abrupt.train(tmp_path_factory.mktemp("analysis") / "run", {"train.eval_size": TESTED + FITTED})
    abrupt("analyze", folder, "--steps", STEP)
    return folder


@pytest.fixture(scope="module")
def recorded(abrupt, run):
    file = run.parent / "recorded.safetensors"
    abrupt("eval", run, "--step", STEP, "--record", "*", "--out", file)
    return load_file(file)


@pytest.fixture(scope="module")
def load_bert(abrupt, run):
    for step in (0, STEP, LAST_STEP):
        abrupt("export", run, "--step", step, "--out", run.parent / f"bert-{step}")
    return lambda step=STEP, attention="eager": BertForTokenClassification.from_pretrained(
        run.parent / f"bert-{step}", attn_implementation=attention
    )


def rows(run, name, **labels):
    table = [json.loads(line) for line in (run / "analysis" / f"{name}.jsonl").read_text().splitlines()]
    found = [row for row in table if labels.items() <= row.items()]
    assert found
    return found


def outputs(bert, tokens):
    return bert(tokens).logits.squeeze(-1)


def assert_by_group(row, name, values, tokens):
    for suffix, members in (("", tokens >= 0), ("_observed", tokens != 0), ("_masked", tokens == 0)):
        assert row[name + suffix] == pytest.approx(values[members].double().mean().item(), rel=1e-4, abs=1e-7)
    by_sequence = values.double().mean(1)
    assert row[name + "_se"] == pytest.approx(by_sequence.std().item() / len(values) ** 0.5, rel=1e-3, abs=1e-8)


def signed(vectors):
    """Each row with its largest entry positive; of equal ones, the first."""
    largest = np.abs(vectors).round(9).argmax(-1)[..., None]
    return vectors * np.sign(np.take_along_axis(vectors, largest, -1))


def test_recorded_activations_are_berts(recorded, load_bert):
    bert = load_bert()
    expected = {}

    def keep(module, name, take=lambda inputs, output: output):
        module.register_forward_hook(lambda _, inputs, output: expected.update({name: take(inputs, output)}))

    keep(bert.bert.embeddings.word_embeddings, "hook_embed")
    keep(bert.bert.embeddings.position_embeddings, "hook_pos_embed")
    for index, layer in enumerate(bert.bert.encoder.layer):
        block = f"blocks.{index}."
        for letter, name in zip("qkv", ("query", "key", "value"), strict=True):
            keep(getattr(layer.attention.self, name), f"{block}attn.hook_{letter}")
        for module, before, after in (
            (layer.attention.output.dense, "attn.hook_z", "hook_attn_out"),
            (layer.attention.output.LayerNorm, "hook_resid_mid", None),
            (layer.intermediate.dense, None, "mlp.hook_pre"),
            (layer.output.dense, "mlp.hook_post", "hook_mlp_out"),
            (layer.output.LayerNorm, "hook_resid_post", "hook_normalized_resid_post"),
        ):
            if before:
                keep(module, block + before, lambda inputs, _: inputs[0])
            if after:
                keep(module, block + after)
    result = bert(recorded["tokens"], output_hidden_states=True, output_attentions=True)

    for index in range(LAYERS):
        block = f"blocks.{index}."
        expected[block + "hook_resid_pre"] = result.hidden_states[index]
        expected[block + "attn.hook_pattern"] = result.attentions[index]
        for letter in "qkvz":
            expected[f"{block}attn.hook_{letter}"] = expected[f"{block}attn.hook_{letter}"].unflatten(-1, (HEADS, -1))
        query, key = expected[block + "attn.hook_q"], expected[block + "attn.hook_k"]
        expected[block + "attn.hook_attn_scores"] = torch.einsum("bqhd,bkhd->bhqk", query, key) / key.shape[-1] ** 0.5
    assert set(expected) == set(recorded) - {"tokens", "targets", "predictions", "losses", "target_losses"}
    for name, activation in expected.items():
        torch.testing.assert_close(recorded[name], activation.expand_as(recorded[name]), rtol=1e-4, atol=1e-4, msg=name)


def test_ablations_are_berts_with_uniform_heads(run, recorded, load_bert):
    bert = load_bert(attention="with_uniform_heads")
    tokens, targets = recorded["tokens"], recorded["targets"]
    intact = (outputs(bert, tokens) - targets) ** 2
    kinds = {(row["layer"], row["head"]): row["kind"] for row in rows(run, "attention", mask="random")}
    table = rows(run, "ablation")
    assert len(table) == 2 + LAYERS + LAYERS * HEADS + len(set(kinds.values()))

    for row in table:
        for index, layer in enumerate(bert.bert.encoder.layer):
            layer.attention.self.uniform_heads = [
                head
                for head in range(HEADS)
                if row["scope"] != "none"
                and row["layer"] in (None, index)
                and row["head"] in (None, head)
                and row["kind"] in (None, kinds[index, head])
            ]
        losses = (outputs(bert, tokens) - targets) ** 2
        assert_by_group(row, "loss", losses, tokens)
        assert_by_group(row, "damage", losses - intact, tokens)


def test_an_ablation_row_is_what_eval_gives_for_its_interventions(abrupt, run, tmp_path):
    for scope in ("none", "head", "kind"):
        row = rows(run, "ablation", scope=scope)[-1]
        (tmp_path / "list.json").write_text(json.dumps(row["interventions"]))
        assert abrupt.json("eval", run, "--step", STEP, "--intervene", tmp_path / "list.json").items() <= row.items()


def test_attention_patterns_and_scores_are_berts(run, recorded, load_bert):
    patterns = load_bert()(recorded["tokens"], output_attentions=True).attentions
    position = torch.arange(ROWS * COLUMNS)
    itself = position[:, None] == position
    keys = {
        "itself": itself,
        "same_row": (position[:, None] // COLUMNS == position // COLUMNS) & ~itself,
        "same_column": (position[:, None] % COLUMNS == position % COLUMNS) & ~itself,
        "observed": (recorded["tokens"] != 0)[:, None],
    }
    for row in rows(run, "attention", mask="random"):
        pattern = patterns[row["layer"]][:, row["head"]]
        np.testing.assert_allclose(row["pattern"], pattern.mean(0), atol=0.51e-3)  # it has three decimals
        for name, chosen in keys.items():
            assert row[name] == pytest.approx((pattern * chosen).sum(-1).mean().item(), abs=1e-5)


def test_patches_are_berts_with_the_heads_outputs_replaced(run, recorded, load_bert):
    bert = load_bert()
    tokens, targets = recorded["tokens"], recorded["targets"]
    negated = torch.where(tokens == 0, 0, 2002 - tokens)
    projections = [layer.attention.output.dense for layer in bert.bert.encoder.layer]
    donor = {}
    for projection in projections:  # each keeps the input of its first call
        projection.register_forward_pre_hook(lambda module, inputs: donor.setdefault(module, inputs) and None)
    bert(tokens)

    table = rows(run, "patching")
    assert len(table) == 2 + LAYERS
    for row in table:
        with contextlib.ExitStack() as patches:
            for index, projection in enumerate(projections):
                if row["scope"] == "all" or row["layer"] == index:
                    patches.enter_context(projection.register_forward_pre_hook(lambda module, _: donor[module]))
            answers = outputs(bert, negated)
        assert_by_group(row, "loss", (answers + targets) ** 2, tokens)
        assert_by_group(row, "donor_loss", (answers - targets) ** 2, tokens)
        slope = np.linalg.lstsq(targets[tokens == 0, None].numpy(), answers[tokens == 0].numpy())[0].item()
        assert row["slope_masked"] == pytest.approx(slope, abs=1e-5)


@pytest.mark.parametrize(
    ("component", "modules"),
    [("attention", ("attention.self", "attention.output.dense")), ("embeddings", ("word_emb", "position_emb"))],
)
def test_transplants_are_berts_with_its_weights_swapped(run, recorded, load_bert, component, modules):
    for direction, host, donor in (("from_final", STEP, LAST_STEP), ("into_final", LAST_STEP, STEP)):
        bert = load_bert(host)
        taken = {
            name: value for name, value in load_bert(donor).state_dict().items() if any(m in name for m in modules)
        }
        bert.load_state_dict(taken, strict=False)
        (row,) = rows(run, "transplant", component=component, direction=direction)
        assert_by_group(row, "loss", (outputs(bert, recorded["tokens"]) - recorded["targets"]) ** 2, recorded["tokens"])


def test_probes_are_numpys_ridge_regression(run, recorded, load_bert):
    tokens = recorded["tokens"]
    truth = recorded["targets"].double().numpy().reshape(-1, ROWS, COLUMNS)
    shown = np.where(tokens.numpy().reshape(truth.shape) == 0, 0, truth)
    targets = {
        "entry": truth.reshape(len(truth), -1, 1),
        "masked_row": shown.repeat(COLUMNS, 1),
        "singular_vector": signed(np.linalg.svd(truth)[0][:, None, :, 0]).repeat(ROWS * COLUMNS, 1),
    }
    states = load_bert()(tokens, output_hidden_states=True).hidden_states

    table = rows(run, "probes", control=False)
    assert len(table) == len(targets) * (LAYERS + 1)
    for row in table:
        state, target = states[row["layer"]].double().numpy(), targets[row["target"]]
        x, y = (values[TESTED:].reshape(-1, values.shape[-1]) for values in (state, target))
        ridge = np.sqrt(1e-6 * x.var(0).mean() * len(x)) * np.eye(x.shape[1])
        zeros = np.zeros((x.shape[1], y.shape[1]))
        weight = np.linalg.lstsq(np.vstack([x - x.mean(0), ridge]), np.vstack([y - y.mean(0), zeros]))[0]
        errors = ((state[:TESTED] - x.mean(0)) @ weight + y.mean(0) - target[:TESTED]) ** 2
        assert_by_group(row, "error", torch.from_numpy(errors.mean(-1)), tokens[:TESTED])
        assert row["r2"] == pytest.approx(1 - errors.mean() / ((target[:TESTED] - y.mean(0)) ** 2).mean(), abs=1e-5)


@pytest.mark.parametrize("measure", ["tokens", "positions"])
def test_principal_components_are_numpys(run, recorded, load_bert, measure):
    values = np.unique(recorded["targets"].double().numpy().round(2))

    def centered(step):
        tables = load_bert(step).bert.embeddings
        points = tables.word_embeddings.weight[np.rint(1001 + 100 * values).astype(int)]
        points = (points if measure == "tokens" else tables.position_embeddings.weight).double().numpy()
        return points - points.mean(0)

    (row,) = rows(run, "embeddings", measure=measure)
    for prefix, step in (("final_", LAST_STEP), ("", STEP)):
        variances, vectors = np.linalg.eigh(np.cov(centered(step).T))
        expected = signed(vectors.T[::-1][:2]) @ centered(STEP).T
        np.testing.assert_allclose([row[prefix + "pc1"], row[prefix + "pc2"]], expected, atol=1e-6)
    np.testing.assert_allclose(row["explained"], variances[::-1][:2] / variances.sum(), atol=1e-6)
    if measure == "tokens":
        assert row["value"] == values.tolist()


def test_geometry_has_berts_gradients_and_numpys_cka(run, recorded, load_bert):
    tokens, targets = (recorded[name][: 8192 // (ROWS * COLUMNS)] for name in ("tokens", "targets"))
    bert = load_bert()
    with torch.enable_grad():
        torch.nn.functional.mse_loss(outputs(bert, tokens), targets).backward()

    def mlp(model):
        layer = model.bert.encoder.layer[1]
        return [*layer.intermediate.dense.parameters(), *layer.output.dense.parameters()]

    def last_state(model):
        states = model(tokens, output_hidden_states=True).hidden_states[2].flatten(0, 1).double().numpy()
        return states - states.mean(0)

    x, y = last_state(bert), last_state(load_bert(LAST_STEP))
    norm = torch.nn.utils.get_total_norm
    for measure, component, expected in (
        ("weight_norm", "mlp", norm(mlp(bert))),
        ("gradient_norm", "mlp", norm([weight.grad for weight in mlp(bert)])),
        ("distance_moved", "mlp", norm([now - first for now, first in zip(mlp(bert), mlp(load_bert(0)), strict=True)])),
        ("cka", "residual", np.linalg.norm(x.T @ y) ** 2 / np.linalg.norm(x.T @ x) / np.linalg.norm(y.T @ y)),
    ):
        (row,) = rows(run, "geometry", measure=measure, component=component, layer=1)
        assert row["value"] == pytest.approx(float(expected), rel=1e-4), measure


def test_complete_fills_the_gaps_as_bert_does(abrupt, run, recorded, load_bert, tmp_path):
    tokens, truth = recorded["tokens"][0], recorded["targets"][0].double().round(decimals=2)
    assert (tokens == 0).any()
    matrix = np.where(tokens == 0, None, truth.numpy()).reshape(ROWS, COLUMNS).tolist()
    (tmp_path / "matrix.json").write_text(json.dumps(matrix))
    result = abrupt.json("complete", tmp_path / "matrix.json", "--run", run, "--step", STEP)
    expected = torch.where(tokens == 0, outputs(load_bert(), tokens[None])[0], truth)
    np.testing.assert_allclose(np.ravel(result["model"]), expected, atol=1e-5)
    np.testing.assert_allclose(np.ravel(result["nuclear_norm"])[tokens != 0], truth[tokens != 0], atol=1e-12)


def test_complete_recovers_a_matrix_of_rank_one_without_a_run(abrupt, tmp_path):
    (tmp_path / "matrix.json").write_text("[[1, 2, 3], [2, null, 6], [3, 6, 9]]")
    result = abrupt.json("complete", tmp_path / "matrix.json")
    assert list(result) == ["nuclear_norm"]
    np.testing.assert_allclose(result["nuclear_norm"], np.outer([1, 2, 3], [1, 2, 3]), atol=1e-3)


def test_complete_warns_of_a_row_with_nothing_observed(abrupt, tmp_path):
    (tmp_path / "matrix.json").write_text("[[1, 2], [null, null]]")
    assert "row 2 has no observed entry" in abrupt("complete", tmp_path / "matrix.json").stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[1, 2], [3]]", "row 2 has length 1, but row 1 has length 2"),
        ("[[null, null]]", "all 1 × 2 entries are null"),
        ('[[1, "2"]]', 'row 1, column 2 is "2"'),
        ("[1, null]", "row 1 is a number"),
        ("[[1, NaN]]", "null for each missing entry"),
        ("[]", "a list of rows"),
        ('{"matrix": [[1]]}', "holds a JSON object"),
        ("[[1, null]]", "was trained on 3 × 5"),
        (json.dumps([[1, 2, 3, 4, None], [1] * 5, [1, 11, 1, 1, 1]]), "row 3, column 2 is 11"),
    ],
)
def test_complete_says_what_is_wrong_with_a_matrix(abrupt, tiny_run, tmp_path, text, message):
    (tmp_path / "matrix.json").write_text(text)
    assert message in abrupt("complete", tmp_path / "matrix.json", "--run", tiny_run, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--steps", "10,15"], "no checkpoint at step 15; it has 0, 10, 20"),
        (["--steps", "10,"], "--steps"),
        (["probe"], "did you mean probes?"),
        (["--split", "test"], "held_out, train"),
    ],
)
def test_analyze_refuses_before_it_writes(abrupt, tiny_run, arguments, message):
    assert message in abrupt("analyze", tiny_run, *arguments, status=2).stderr
    assert not (tiny_run / "analysis").exists()


def test_an_interrupted_analyze_goes_on_where_it_stopped(abrupt, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("analysis"))
    arguments = ["analyze", copy, "ablation", "patching", "probes", "--steps", "all"]
    with subprocess.Popen([abrupt.path, *arguments, "--json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as first:
        first.stderr.readline()  # the progress of the first analysis
        first.send_signal(signal.SIGINT)
        stopped = json.loads(first.communicate()[0])
    assert first.returncode == 130
    finished = abrupt.json(*arguments)
    assert 0 < stopped["computed"] == finished["reused"] == 9 - finished["computed"]
    assert finished["report"] == str(copy / "report.html")
    assert rows(copy, "ablation", step=STEP) == rows(run, "ablation")
