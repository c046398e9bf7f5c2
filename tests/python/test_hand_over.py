"""Handing a part over: bias, clamp, forbid and graft, single heads, and the transformer's dropout."""

import abrupt
import pytest
import torch
import torch.nn.functional as F

CONFIG = {
    "device": "cpu",
    "threads": 1,
    "task": {"type": "markov_chain", "states": 5, "length": 6},
    "model": {"type": "gpt2", "width": 16, "layers": 2, "heads": 2, "init_std": 0.3},
    "optimizer": {"type": "adamw", "learning_rate": 1e-2},
    "train": {"steps": 6, "batch_size": 8, "eval_every": 2, "eval_size": 16, "checkpoint_every": 2},
}
SCORES, PATTERN = "blocks.0.attn.hook_attn_scores", "blocks.0.attn.hook_pattern"
PREVIOUS, CAUSAL = torch.ones(5).diag(-1), torch.ones(6, 6).tril()


@pytest.fixture
def train(tmp_path):
    def trained(*interventions, **overrides):
        changes = {key.replace("__", "."): value for key, value in overrides.items()}
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        return abrupt.train(CONFIG, folder, overrides=changes | {"train.interventions": interventions}, progress=False)

    return trained


def cache_of(run, step, bare=False):
    return run.model_at(step, bare=bare).run_with_cache(run.held_out())[1]


def same_weights(one, other, step=6):
    return all(torch.equal(weight, other.weights_at(step)[name]) for name, weight in one.weights_at(step).items())


def test_a_bias_of_zero_changes_no_bit(train):
    assert same_weights(
        train({"hook": "blocks.*.attn.hook_attn_scores", "action": "bias", "relation": "induction", "amount": 0}),
        train(),
    )


def test_a_bias_is_an_additive_mask_that_fades_in_its_window(train):
    window = {"from_step": 2, "until_step": 6, "fade": True}
    run = train({"hook": SCORES, "action": "bias", "relation": "previous", "amount": 4, "heads": [1], **window})
    for step, amount in {0: 0, 2: 4, 4: 2, 6: 0}.items():
        cache = cache_of(run, step)
        query, key, value = (cache[f"blocks.0.attn.hook_{letter}"].transpose(1, 2) for letter in "qkv")
        mask = CAUSAL.log() + torch.stack([0 * PREVIOUS, amount * PREVIOUS])
        expected = F.scaled_dot_product_attention(query, key, value, attn_mask=mask).transpose(1, 2)
        torch.testing.assert_close(cache["blocks.0.attn.hook_z"], expected)
    batch, row = run.held_out(), run.metrics[2]
    assert (
        row["loss"]
        == pytest.approx(batch.score(run.model_at(4)(batch.tokens))["loss"])
        == abrupt.evaluate(run, 4)["loss"]
    )
    assert row["unaided/loss"] == pytest.approx(batch.score(run.model_at(4, bare=True)(batch))["loss"]) != row["loss"]
    assert same_weights(run, train(), step=2) and same_weights(
        run, abrupt.fork(run, run.folder.with_name("fork"), step=4, progress=False)
    )


def test_a_clamp_blends_and_leaves_a_query_without_such_keys(train):
    run = train(
        {"hook": PATTERN, "action": "clamp", "relation": "previous", "heads": [0], "until_step": 4, "fade": True}
    )
    own, clamped = cache_of(run, 2, bare=True)[PATTERN], cache_of(run, 2)[PATTERN]
    expected = own.clone()
    expected[:, 0, 1:] = (own[:, 0, 1:] + PREVIOUS[1:]) / 2
    torch.testing.assert_close(clamped, expected)


def test_a_clamped_head_gets_no_gradient_in_its_queries_and_keys(train):
    run = train(
        {"hook": PATTERN, "action": "clamp", "relation": "previous", "heads": [0]},
        optimizer={"type": "sgd", "learning_rate": 0.1},
    )
    for name in ("blocks.0.attn.query.weight", "blocks.0.attn.key.weight"):
        before, after = run.weights_at(0)[name], run.weights_at(6)[name]
        assert torch.equal(before[:8], after[:8]) and not torch.equal(before[8:], after[8:])


def test_forbid_hides_keys_but_never_all_of_them(train):
    run = train({"hook": SCORES, "action": "forbid", "relation": "itself"})
    expected = cache_of(run, 2, bare=True)[PATTERN] * (1 - torch.eye(6))
    expected[:, :, 0, 0] = 1
    torch.testing.assert_close(cache_of(run, 2)[PATTERN], expected / expected.sum(-1, keepdim=True))


@pytest.mark.parametrize(
    "action",
    [{"action": "bias", "amount": 3}, {"action": "forbid"}, {"action": "clamp", "hook": "blocks.*.attn.hook_pattern"}],
)
def test_the_tuned_kernels_train_as_the_reference_does(action, train):
    given = {
        "hook": "blocks.*.attn.hook_attn_scores",
        "relation": "induction",
        "heads": [1],
        "until_step": 5,
        "fade": True,
    } | action
    tuned, reference = (
        train(given, kernels=kernels, optimizer={"type": "sgd", "learning_rate": 0.1})
        for kernels in ("tuned", "reference")
    )
    torch.testing.assert_close(tuned.weights_at(6), reference.weights_at(6))


def test_a_graft_takes_the_donors_activation_and_a_model_grafted_on_itself_is_unchanged(train):
    donor = train(seed=1)
    graft = {"hook": PATTERN, "action": "graft", "run": donor, "step": 6}
    assert abrupt.evaluate(donor, interventions=[graft])["loss"] == pytest.approx(donor.metrics[-1]["loss"], rel=1e-6)
    host = train(graft | {"heads": [1]})
    expected = torch.stack([cache_of(host, 4, bare=True)[PATTERN][:, 0], cache_of(donor, 6)[PATTERN][:, 1]], 1)
    torch.testing.assert_close(cache_of(host, 4)[PATTERN], expected)


def test_a_relation_of_the_answers_needs_the_batch(train):
    task = {"type": "matrix_completion", "rows": 2, "columns": 3, "rank": 1}
    run = train(
        {"hook": SCORES, "action": "forbid", "relation": "masked"},
        task=task,
        model={"type": "bert", "width": 16, "layers": 1, "heads": 2},
    )
    batch = run.held_out()
    assert not (cache_of(run, 6)[PATTERN] * batch.groups["masked"][:, None, None]).any()
    with pytest.raises(abrupt.InputError, match="give the model the whole batch"):
        run.model_at()(batch.tokens)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"hook": PATTERN, "action": "bias", "relation": "previous", "amount": 1}, "acts on attn.hook_attn_scores"),
        ({"hook": SCORES, "action": "bias", "relation": "previous"}, "amount is missing"),
        ({"hook": PATTERN, "action": "clamp", "relation": "previus"}, "did you mean previous"),
        ({"hook": PATTERN, "action": "uniform", "fade": True}, "needs an until_step"),
        ({"hook": PATTERN, "action": "uniform", "from_step": 4, "until_step": 4}, "until_step is 4"),
        ({"hook": PATTERN, "action": "graft", "run": "nowhere", "step": 0}, "there is no run folder"),
    ],
)
def test_a_bad_intervention_is_refused_before_any_file_is_written(given, message, train, tmp_path):
    with pytest.raises(abrupt.InputError, match=message):
        train(given)
    assert not list(tmp_path.iterdir())


def test_one_head_is_borrowed_and_frozen(train):
    donor, plain = train(seed=1), train()
    run = train(
        train__freeze=["blocks.1.attn.1"],
        train__start_from={"run": donor},
        optimizer={"type": "muon", "weight_decay": 0.1},
    )
    for name, axis in {"query.weight": 0, "key.bias": 0, "value.weight": 0, "output.weight": 1}.items():
        given, drawn, first, last = (
            one.weights_at(step)[f"blocks.1.attn.{name}"].chunk(2, axis)
            for one, step in ((donor, 6), (plain, 0), (run, 0), (run, 6))
        )
        assert torch.equal(first[1], given[1]) and torch.equal(last[1], given[1])
        assert torch.equal(first[0], drawn[0]) and not torch.equal(last[0], drawn[0])
    (run.folder / "checkpoints").rename(run.folder / "kept")  # so that it starts again from what it took
    (run.folder / "summary.json").unlink()
    with pytest.warns(abrupt.AbruptWarning):
        assert (
            abrupt.resume(run, progress=False)
            .weights_at(6)["blocks.1.attn.output.weight"]
            .chunk(2, 1)[0]
            .equal(last[0])
        )
    with pytest.raises(abrupt.InputError, match="matches no parameter"):
        train(train__freeze=["blocks.1.attn.2"])


def test_dropout_repeats_and_does_not_depend_on_the_passes(train):
    settings = {"model__dropout": 0.25, "optimizer": {"type": "sgd", "learning_rate": 0.1}}
    run, in_passes, without = (
        train(**settings),
        train(train__micro_batch_size=3, **settings),
        train(**settings | {"model__dropout": 0}),
    )
    assert run.metrics[0]["loss"] == without.metrics[0]["loss"] and not same_weights(run, without)
    assert same_weights(run, abrupt.fork(run, run.folder.with_name("fork"), step=2, progress=False))
    assert same_weights(
        without, abrupt.fork(run, run.folder.with_name("off"), step=0, overrides={"model.dropout": 0}, progress=False)
    )
    torch.testing.assert_close(in_passes.weights_at(6), run.weights_at(6))

    model, tokens = run.model_at(), run.held_out().tokens.repeat(64, 1)
    whole, dropped = (model.train(mode).run_with_cache(tokens)[1]["blocks.0.hook_resid_pre"] for mode in (False, True))
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.006)  # four standard errors
    torch.testing.assert_close(dropped, whole * (dropped != 0) / 0.75)


@pytest.mark.parametrize("model", ["gpt2", "bert", "llama", "olmo2"])
def test_attention_only_blocks_train_grow_and_are_analysed(model, train):
    settings = {
        "model": {"type": model, "width": 16, "layers": 2, "heads": 2, "mlp_width": 0, "causal": True, "init_std": 0.3}
    }
    tuned, reference = (
        train(kernels=kernels, optimizer={"type": "sgd", "learning_rate": 0.1}, **settings)
        for kernels in ("tuned", "reference")
    )
    assert not [name for name in tuned.weights_at() if "mlp" in name]
    torch.testing.assert_close(tuned.weights_at(6), reference.weights_at(6))
    grown = abrupt.fork(tuned, tuned.folder.with_name("grown"), step=0, overrides={"model.layers": 3}, progress=False)
    tokens = tuned.held_out().tokens
    torch.testing.assert_close(grown.model_at(0)(tokens), tuned.model_at(0)(tokens), atol=1e-4, rtol=1e-4)
    assert abrupt.analyze(tuned, steps=[6], progress=False)["ablation"]
    assert abrupt.analyze(tuned, ["connectivity", "quantization"], steps=[6], other=reference, progress=False)[
        "connectivity"
    ]
    with pytest.raises(abrupt.InputError, match="mlp_width is 0"):
        abrupt.export_hugging_face(tuned, tuned.folder.with_name("export"))


def test_two_forbids_that_hide_all_keys_leave_them(train):
    run = train(*({"hook": SCORES, "action": "forbid", "relation": name} for name in ("itself", "previous")))
    own, pattern = cache_of(run, 2, bare=True)[PATTERN], cache_of(run, 2)[PATTERN]
    torch.testing.assert_close(pattern[:, :, 1], own[:, :, 1], atol=1e-4, rtol=0)
    assert not pattern[:, :, 3, 2:].any()


@pytest.mark.parametrize("relation", ["same_row", "observed"])
def test_a_run_under_a_relation_is_analysed_on_matrices_of_odd_size(relation, train):
    task, model = (
        {"type": "matrix_completion", "rows": 3, "columns": 3, "rank": 1},
        {"type": "bert", "width": 16, "layers": 2, "heads": 2},
    )
    run = train({"hook": PATTERN, "action": "clamp", "relation": relation, "heads": [0]}, task=task, model=model)
    tables = abrupt.analyze(
        run, ["attention", "ablation", "signatures", "circuit", "copying", "floors"], steps=[6], progress=False
    )
    assert tables["attention"][0][relation] == pytest.approx(1)
