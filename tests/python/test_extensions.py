"""Analyses, hooks and callbacks in Python, and a checkpoint's model as an nn.Module."""

import copy
import json
import math

import abrupt
import pytest
import torch
import torch.nn.functional as F
from tiny import disarm_analysis

CONFIG = {
    "device": "cpu",
    "threads": 1,
    "task": {"type": "markov_chain", "states": 5, "length": 6},
    "model": {"type": "gpt2", "width": 16, "layers": 2, "heads": 2, "init_std": 0.3},
    "optimizer": {"type": "adam", "learning_rate": 1e-2},
    "train": {"steps": 6, "batch_size": 8, "eval_every": 3, "eval_size": 16, "checkpoint_every": 3},
}
SCALE = 1


def train(folder, overrides=None):
    return abrupt.train(CONFIG, folder, overrides=overrides, progress=False)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("run"))


def test_an_analysis_is_measured_again_only_once_it_has_changed(run, monkeypatch):
    calls = []

    @abrupt.register_analysis("test.top", figures=[{"title": "Top", "y": "top"}])
    def top(model, batch):
        calls.append(model.step)
        return [{"top": SCALE * model(batch.tokens).max(), "undefined": math.nan}]

    def analysed():
        return abrupt.analyze(run, "test.top", steps="all", progress=False)["test.top"]

    expected = run.model_at(6)(run.held_out().tokens).max().item()
    assert analysed()[-1] == {"step": 6, "split": "held_out", "top": pytest.approx(expected), "undefined": None}
    assert analysed() and calls == [0, 3, 6]
    assert json.loads((run.folder / "analysis/figures/test.top.json").read_text())[0]["y"] == ["top"]
    monkeypatch.setitem(globals(), "SCALE", 2)
    assert analysed()[-1]["top"] == pytest.approx(2 * expected)
    abrupt.register_analysis("test.top")(lambda model, batch: {"top": 7})
    assert analysed()[-1]["top"] == 7


def test_an_analysis_runs_over_a_study_and_from_a_plugin(tmp_path, capfd, request):
    request.addfinalizer(lambda: disarm_analysis("test.sum"))
    study = abrupt.sweep(CONFIG, tmp_path / "study", seeds=[0, 1], jobs=1, progress=False)
    plugin = tmp_path / "plugin.py"
    plugin.write_text(
        "import abrupt\nabrupt.register_analysis('test.sum')(lambda m, _: [{'sum': m.weights['embed.weight'].sum()}])"
    )
    assert (
        abrupt.cli(["analyze", str(study.folder), "test.sum", "--steps", "6", "--json", "--plugin", str(plugin)]) == 0
    )
    assert [one["computed"] for one in json.loads(capfd.readouterr().out)["runs"].values()] == [1, 1]
    rows = abrupt.analyze(study, "test.sum", steps=[6], progress=False)["test.sum"]
    assert {row["run"]: row["sum"] for row in rows} == {
        name: pytest.approx(study[name].weights_at(6)["embed.weight"].sum().item()) for name in ("seed=0", "seed=1")
    }


def test_a_hook_acts_in_training_as_a_built_in_action_does(tmp_path):
    abrupt.register_hook("test.halve")(lambda activation, name: activation * 0.5)
    where = {"hook": "blocks.0.attn.hook_z", "heads": [1], "from_step": 2}
    own = train(tmp_path / "own", {"train.interventions": [where | {"action": "test.halve"}]})
    built_in = train(tmp_path / "built_in", {"train.interventions": [where | {"action": "scale", "factor": 0.5}]})
    assert own.metrics[-1]["loss"] == built_in.metrics[-1]["loss"] != train(tmp_path / "plain").metrics[-1]["loss"]
    with pytest.raises(abrupt.InputError, match="did you mean test.halve"):
        train(tmp_path / "misspelt", {"train.interventions": [where | {"action": "test.halv"}]})


def test_a_hook_that_draws_repeats(tmp_path):
    abrupt.register_hook("test.noise")(lambda activation, name: activation + torch.randn_like(activation))
    noisy = train(tmp_path / "run", {"train.interventions": [{"hook": "hook_embed", "action": "test.noise"}]})
    fork = abrupt.fork(noisy, tmp_path / "fork", step=3, progress=False)
    assert torch.equal(fork.weights_at(6)["embed.weight"], noisy.weights_at(6)["embed.weight"])


def test_a_callback_adds_a_column_and_cannot_change_the_run(run, tmp_path):
    @abrupt.register_callback("test.norm")
    def norm(model, batch):
        found = model.weights["embed.weight"].norm()
        model.weights["embed.weight"].zero_()
        batch.tokens.zero_()
        return {"embedding_norm": found}

    watched = train(tmp_path / "run", {"train.measure": ["test.norm"], "drops": [{"metric": "embedding_norm"}]})
    assert watched.metrics[-1]["embedding_norm"] == pytest.approx(run.weights_at(6)["embed.weight"].norm().item())
    assert watched.metrics[-1]["loss"] == run.metrics[-1]["loss"]


def test_a_task_tells_the_analyses_what_to_look_for(tmp_path):
    @abrupt.register_task("test.first")
    class First(abrupt.Task):
        def info(self):
            return abrupt.TaskInfo(positions=4, vocabulary=3, outputs=3, causal=True)

        def batch(self, split, indices, generator):
            return self.of(torch.randint(3, (len(indices), 4), generator=generator))

        def of(self, tokens):
            return abrupt.Batch(tokens=tokens, targets=tokens[:, :1].expand(-1, 4))

        def probe_targets(self, batch):
            return {"token": F.one_hot(batch.tokens, 3).float()}

        def relations(self, batch):
            return {"first": (torch.arange(4) == 0).expand(4, 4)}

        def counterfactual(self, batch):
            return self.of((batch.tokens + 1) % 3)

    clamp = {"hook": "blocks.0.attn.hook_pattern", "action": "clamp", "relation": "first", "heads": [0]}
    run = train(tmp_path / "run", {"task": {"type": "test.first"}, "train.interventions": [clamp]})
    tables = abrupt.analyze(run, ["probes", "attention", "patching"], steps=[6], progress=False)
    assert tables["probes"][0]["target"] == "token" and tables["probes"][0]["r2"] > 0.999
    assert tables["attention"][0]["first"] == pytest.approx(1) and tables["attention"][0]["kind"] == "first"
    other = First().counterfactual(run.held_out())
    assert tables["patching"][0]["loss"] == pytest.approx(other.score(run.model_at()(other))["loss"])


def test_a_model_is_a_module(run):
    model, batch = run.model_at(), run.held_out()
    assert isinstance(model, torch.nn.Module) and model.config["width"] == 16 and not model.training
    assert model.state_dict().keys() == run.weights_at().keys()
    before, first = model(batch), run.model_at(0)
    twin = copy.deepcopy(model)
    twin.load_state_dict(first.state_dict())
    assert torch.equal(twin(batch), first(batch)) and torch.equal(model(batch), before)
    torch.testing.assert_close(
        torch.func.functional_call(model, dict(first.named_parameters()), (batch.tokens,)), first(batch)
    )

    optimizer = torch.optim.SGD(model.to(torch.float64).requires_grad_().parameters(), 1e-2)
    F.cross_entropy(model(batch).mT, batch.targets).backward()
    optimizer.step()
    assert model(batch).dtype == torch.float64 and batch.score(model(batch))["loss"] < batch.score(before)["loss"]


def test_second_derivatives_need_no_setting(run):
    tokens, direction = run.held_out().tokens, torch.randn(16, generator=torch.Generator().manual_seed(0))

    def curvature(model):
        size = torch.zeros((), dtype=next(model.parameters()).dtype, requires_grad=True)
        output = model.run_with_hooks(tokens, [("blocks.0.hook_resid_pre", lambda state, _: state + size * direction)])
        (slope,) = torch.autograd.grad(output.square().mean(), size, create_graph=True)
        return torch.autograd.grad(slope, size)[0].item()

    assert curvature(run.model_at()) == pytest.approx(curvature(run.model_at().double()), rel=1e-3)


def test_load_takes_a_folder_and_needs_no_run(run, tmp_path):
    model = abrupt.load(abrupt.export_hugging_face(run, tmp_path / "export"))
    batch = run.held_out()
    torch.testing.assert_close(model(batch.tokens), run.model_at()(batch.tokens))
    stored = abrupt.analyze(run, ["patching", "ablation"], steps=[6], progress=False)
    assert [row["loss"] for row in abrupt.patching(model, batch)] == pytest.approx(
        [row["loss"] for row in stored["patching"]]
    )
    assert abrupt.ablation(model, batch)[1]["loss"] == pytest.approx(stored["ablation"][1]["loss"])
    assert abrupt.probes(model, batch, {"token": F.one_hot(batch.tokens, 5).float()})[0]["r2"] > 0.99
    assert abrupt.load(run).step == 6


def test_sinkgd_follows_its_definition():
    weight = torch.nn.Parameter(torch.zeros(4, 6))
    expected = weight.grad = torch.randn(4, 6, generator=torch.Generator().manual_seed(0))
    for _ in range(5):
        for axis in (1, 0):
            expected = expected / expected.square().mean(axis, keepdim=True).sqrt()
    abrupt.optim.SinkGD([weight], lr=0.1).step()
    torch.testing.assert_close(weight.detach(), -0.1 * expected)
