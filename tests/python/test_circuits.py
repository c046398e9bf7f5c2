"""Circuits and the measures in the weights, against hooks, finite differences and their definitions."""

import math

import abrupt
import pytest
import torch
import torch.nn.functional as F

MODELS = {
    "gpt2": {"type": "gpt2"},
    "bert": {"type": "bert", "causal": True},
    "llama": {"type": "llama", "heads": 4, "key_heads": 2},
    "gpt_neox": {"type": "gpt_neox", "rotary_fraction": 0.5},
    "attention_only": {"type": "bert", "causal": True, "mlp_width": 0},
}
PRE_NORM = ["gpt2", "gpt_neox"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    def train(name):
        config = {
            "device": "cpu",
            "threads": 1,
            "task": {"type": "markov_chain", "states": 5, "length": 6},
            "model": {"width": 16, "layers": 3, "heads": 2, "init_std": 0.3} | MODELS[name],
            "optimizer": {"type": "adam", "learning_rate": 3e-2},
            "train": {"steps": 4, "batch_size": 8, "eval_size": 8, "checkpoint_every": 2},
        }
        return abrupt.train(config, tmp_path_factory.mktemp(name), progress=False)

    return {name: train(name) for name in MODELS}


def setting(run):
    """The model in fp64, a batch and its counterfactual."""
    batch = run.held_out()
    return (
        run.model_at().double(),
        batch,
        abrupt.Batch(tokens=batch.tokens.roll(1, 0), targets=batch.targets.roll(1, 0)),
    )


def loss(outputs, batch):
    return F.cross_entropy(outputs.mT, batch.targets).item()


def edges_of(rows):
    return [(row["writer"], row["reader"]) for row in rows]


def patched_by_hooks(model, batch, other, writer, reader, share=1.0):
    """In a pre-norm model, the reader's input plus the change of the writer's output."""

    def output(tokens):
        _, cache = model.run_with_cache(tokens, ["blocks.0.hook_resid_pre", "*.hook_result", "*.hook_mlp_out"])
        block, _, head = writer.partition(".attn.")
        if head:
            return cache[f"{block}.attn.hook_result"][:, :, int(head)]
        return cache["blocks.0.hook_resid_pre" if writer == "embed" else writer.replace("mlp", "hook_mlp_out")]

    change = share * (output(other.tokens) - output(batch.tokens))
    block, _, rest = reader.partition(".attn.")
    if not rest:
        point = "blocks.2.hook_resid_post" if reader == "readout" else reader.replace("mlp", "hook_mlp_in")
        return model.run_with_hooks(batch.tokens, [(point, lambda state, _: state + change)])

    def add(inputs, _):
        inputs[:, :, int(rest[0])] += change

    return model.run_with_hooks(batch.tokens, [(f"{block}.hook_{rest[-1]}_input", add)])


@pytest.mark.parametrize("name", MODELS)
def test_no_edge_patched_is_the_model_and_all_are_the_counterfactual(name, runs):
    model, batch, other = setting(runs[name])
    edges = edges_of(abrupt.circuit(model, batch))
    torch.testing.assert_close(model.path_patch(batch, other, []), model(batch))
    torch.testing.assert_close(model.path_patch(batch, other, edges), model(other))

    theirs = model.run_with_cache(other)[1]["blocks.1.attn.hook_z"]
    patch = ("blocks.1.attn.hook_z", lambda z, _: torch.where(torch.arange(z.size(2))[:, None] == 1, theirs, z))
    out_of_head = [edge for edge in edges if edge[0] == "blocks.1.attn.1"]
    torch.testing.assert_close(model.path_patch(batch, other, out_of_head), model.run_with_hooks(batch, [patch]))


@pytest.mark.parametrize("name", MODELS)
def test_each_exact_effect_is_that_of_its_edge_alone(name, runs):
    model, batch, other = setting(runs[name])
    for row in abrupt.circuit(model, batch, method="exact"):
        edge = row["writer"], row["reader"]
        outputs = (
            patched_by_hooks(model, batch, other, *edge) if name in PRE_NORM else model.path_patch(batch, other, [edge])
        )
        assert row["effect"] == pytest.approx(loss(outputs, batch) - loss(model(batch), batch), abs=1e-7), edge


@pytest.mark.parametrize("name", PRE_NORM)
def test_attribution_is_the_derivative_of_a_fractional_patch(name, runs):
    model, batch, other = setting(runs[name])
    for row in abrupt.circuit(model, batch, method="attribution"):
        more, less = (
            loss(patched_by_hooks(model, batch, other, row["writer"], row["reader"], share), batch)
            for share in (1e-5, -1e-5)
        )
        assert row["effect"] == pytest.approx((more - less) / 2e-5, abs=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_attribution_out_of_a_head_sums_to_the_derivative_at_its_output(name, runs):
    model, batch, other = setting(runs[name])
    rows = abrupt.circuit(model, batch, method="attribution")
    change = (
        model.run_with_cache(other)[1]["blocks.0.attn.hook_z"] - model.run_with_cache(batch)[1]["blocks.0.attn.hook_z"]
    )
    change[:, :, 1:] = 0
    more, less = (
        loss(model.run_with_hooks(batch, [("blocks.0.attn.hook_z", lambda z, _, s=share: z + s * change)]), batch)
        for share in (1e-5, -1e-5)
    )
    assert sum(row["effect"] for row in rows if row["writer"] == "blocks.0.attn.0") == pytest.approx(
        (more - less) / 2e-5, abs=1e-6
    )

    exact = {edge: row["effect"] for row in abrupt.circuit(model, batch) for edge in edges_of([row])}
    checked = [row for row in rows if "exact_effect" in row]
    assert [row["exact_effect"] for row in checked] == pytest.approx(
        [exact[edge] for edge in edges_of(checked)]
    ) and checked


def test_integrated_attribution_of_the_embedding_sums_to_the_whole_change(runs):
    model, batch, _ = setting(runs["bert"])
    other = abrupt.Batch(tokens=(batch.tokens + 1) % 5, targets=batch.targets)
    table = model.weights["embed.weight"]
    table.copy_(table[0] + 0.02 * table)  # tokens that are close, so that five points integrate well
    rows = abrupt.circuit(model, batch, other, method="integrated")
    whole = loss(model(other), batch) - loss(model(batch), batch)
    assert sum(row["effect"] for row in rows if row["writer"] == "embed") == pytest.approx(whole, rel=1e-3)


@pytest.mark.parametrize("name", MODELS)
def test_direct_contributions_sum_to_the_output(name, runs):
    model, batch, _ = setting(runs[name])
    logits = model(batch)
    expected = (logits.gather(2, batch.targets[..., None]) - logits.mean(2, keepdim=True)).mean().item()
    assert sum(row["contribution"] for row in abrupt.direct_attribution(model, batch)) == pytest.approx(expected)


def test_a_direct_contribution_is_what_the_readout_loses_under_a_fixed_divisor(runs):
    model, batch, _ = setting(runs["gpt2"])
    logits, cache = model.run_with_cache(batch, ["*.hook_mlp_out", "ln_final.hook_scale"])
    hooks = [
        ("blocks.2.hook_resid_post", lambda state, _: state - cache["blocks.0.hook_mlp_out"]),
        ("ln_final.hook_scale", lambda *_: cache["ln_final.hook_scale"]),
    ]
    lost = logits - model.run_with_hooks(batch, hooks)
    expected = (lost.gather(2, batch.targets[..., None]) - lost.mean(2, keepdim=True)).mean().item()
    assert {row["writer"]: row["contribution"] for row in abrupt.direct_attribution(model, batch)}[
        "blocks.0.mlp"
    ] == pytest.approx(expected)


def test_composition_follows_its_definition_in_any_basis_of_a_head(runs):
    model = runs["gpt2"].model_at().double()
    weights, centre = model.weights, torch.eye(16, dtype=torch.float64) - 1 / 16

    def matrices(layer, head):
        gain, rows = weights[f"blocks.{layer}.attn_norm.weight"], slice(8 * head, 8 * head + 8)
        query, key, value = (
            centre @ (weights[f"blocks.{layer}.attn.{name}.weight"][rows] * gain).T
            for name in ("query", "key", "value")
        )
        return {
            "q": query @ key.T,
            "k": key @ query.T,
            "v": value @ weights[f"blocks.{layer}.attn.output.weight"][:, rows].T @ centre,
        }

    rows = abrupt.composition(model)
    for row in rows:
        (_, layer, _, head), (_, later, _, reader, letter) = row["writer"].split("."), row["reader"].split(".")
        written, read = matrices(int(layer), int(head))["v"], matrices(int(later), int(reader))[letter]
        assert row["score"] == pytest.approx(((written @ read).norm() / written.norm() / read.norm()).item())

    basis = torch.randn(8, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    weights["blocks.0.attn.value.weight"][:8] = basis @ weights["blocks.0.attn.value.weight"][:8]
    weights["blocks.0.attn.output.weight"][:, :8] = weights["blocks.0.attn.output.weight"][:, :8] @ basis.inverse()
    assert len(rows) == 36 and [row["score"] for row in abrupt.composition(model)] == pytest.approx(
        [row["score"] for row in rows]
    )


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_the_credits_sum_to_the_change_of_the_loss(name, runs):
    run = runs[name]
    rows = [row for row in abrupt.analyze(run, "loss_credit", progress=False)["loss_credit"] if row["step"] == 4]
    change = abrupt.evaluate(run, 4)["loss"] - abrupt.evaluate(run, 2)["loss"]
    assert sum(row["credit"] for row in rows) == pytest.approx(change, rel=0.01)
    assert {"head 2.1", "mlp 0", "token_embedding"} <= {row["name"] for row in rows}


def test_only_the_head_that_moved_gets_credit(runs, tmp_path):
    fork = abrupt.fork(
        runs["gpt2"], tmp_path / "fork", step=2, overrides={"train.freeze": ["!blocks.1.attn.0"]}, progress=False
    )
    rows = abrupt.analyze(fork, "loss_credit", progress=False)["loss_credit"]
    assert [row["name"] for row in rows if row["step"] == 4 and row["credit"] != 0] == ["head 1.0"]


def test_fourier_gives_back_the_frequencies_of_a_planted_solution(tmp_path):
    modulus, frequencies = 11, torch.tensor([2, 5])

    @abrupt.register_model("test.clock")
    class Clock(torch.nn.Module):
        def __init__(self):
            super().__init__()
            angles = 2 * math.pi * torch.arange(modulus + 1)[:, None] * frequencies / modulus
            self.embed = torch.nn.Embedding.from_pretrained(torch.cat([angles.cos(), angles.sin()], 1), freeze=False)

        def forward(self, tokens):
            turns, classes = (
                torch.complex(*table.chunk(2, -1)) for table in (self.embed(tokens), self.embed.weight[:modulus])
            )
            return 3 * (turns[:, :2].prod(1, keepdim=True) @ classes.conj().T).real.expand(-1, 3, -1)

    config = {
        "task": {"type": "modular_addition", "modulus": modulus},
        "model": {"type": "test.clock"},
        "optimizer": {"type": "sgd"},
    }
    run = abrupt.train(config | {"device": "cpu", "train": {"steps": 0}}, tmp_path / "run", progress=False)
    row = abrupt.analyze(run, "fourier", steps=[0], progress=False)["fourier"][0]
    assert sorted(row["key_frequencies"]) == [2, 5] and row["accuracy"] == 1
    assert row["excluded_loss"] == pytest.approx(math.log(modulus)) and row["restricted_loss"] == pytest.approx(
        row["train_loss"], rel=1e-5
    )


def test_an_edge_must_lead_forward(runs):
    model, batch, other = setting(runs["gpt2"])
    with pytest.raises(abrupt.InputError, match="does not come before"):
        model.path_patch(batch, other, [("blocks.1.attn.0", "blocks.1.attn.1.k")])
