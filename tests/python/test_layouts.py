"""Blocks and heads of modules that are laid out in less usual ways."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import abrupt
import own_modules
import pytest
import torch
import torch.nn.functional as F
from tiny import disarm_analysis
from torch import nn
from torch.utils.checkpoint import checkpoint

TOKENS = torch.randint(5, (4, 6), generator=torch.Generator().manual_seed(0))
BATCH = abrupt.Batch(tokens=TOKENS, targets=TOKENS)
CONFIG = {
    "device": "cpu",
    "threads": 1,
    "task": {"type": "markov_chain", "states": 5, "length": 6},
    "model": {"type": "test.layout"},
    "optimizer": {"type": "sgd", "learning_rate": 0.1},
    "train": {"steps": 2, "batch_size": 4, "eval_size": 4},
}


class Residual(nn.Module):
    def __init__(self, branch):
        super().__init__()
        self.branch = branch

    def forward(self, x):
        return x + self.branch(x)


class Sinusoids(nn.Module):
    def forward(self, x):
        return x + torch.arange(x.size(1)).sin()[:, None]


class Windowed(nn.Module):
    """Its two heads see two keys each, and are stacked before the examples if `heads_first`."""

    def __init__(self, heads_first=False):
        super().__init__()
        self.qkv, self.out, self.heads_first = nn.Linear(8, 24), nn.Linear(8, 8), heads_first

    def forward(self, x):
        axis = 0 if self.heads_first else 1
        q, k, v = (torch.stack(part.chunk(2, 2), axis).flatten(0, 1) for part in self.qkv(x).chunk(3, 2))
        pattern = (q @ k.mT).masked_fill(torch.ones(6, 6).tril().triu(-1) == 0, -math.inf).softmax(-1)
        return self.out(torch.cat((pattern @ v).unflatten(0, (2, -1) if self.heads_first else (-1, 2)).unbind(axis), 2))


def stack(*layers):
    return nn.Sequential(nn.Embedding(5, 8), Sinusoids(), *layers, nn.Linear(8, 5))


def mlp():
    return nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 8))


def train(maker, folder, **overrides):
    abrupt.register_model("test.layout")(maker)
    return abrupt.train(
        CONFIG, folder, overrides={key.replace("__", "."): value for key, value in overrides.items()}, progress=False
    )


def test_sublayers_are_joined_into_blocks():
    model = abrupt.wrap(stack(*(Residual(make()) for make in (Windowed, mlp, Windowed, mlp))), BATCH)
    _, cache = model.run_with_cache(TOKENS)
    for layer in ("blocks.0", "blocks.1"):
        parts = (cache[f"{layer}.hook_{name}"] for name in ("resid_pre", "attn_out", "mlp_out"))
        torch.testing.assert_close(sum(parts), cache[f"{layer}.hook_resid_post"])
    assert "blocks.2.hook_resid_pre" not in cache


def test_a_matrix_rule_trains_a_model_without_blocks(tmp_path):
    runs = [
        train(lambda: stack(Windowed(), mlp()), tmp_path / str(rate), optimizer={"type": "swan", "learning_rate": rate})
        for rate in (0, 0.1)
    ]
    moved = [
        {name for name, weight in run.weights_at(2).items() if not weight.equal(run.weights_at(0)[name])}
        for run in runs
    ]
    assert moved[1] - moved[0] == {"2.qkv.weight", "2.out.weight", "3.0.weight", "3.2.weight"}


def test_the_modules_own_mask_holds_under_an_ablation(tmp_path):
    flat = {"hook": "blocks.0.attn.hook_pattern", "action": "uniform"}
    run = train(lambda: stack(Residual(Windowed())), tmp_path / "run", train__interventions=[flat])
    window = torch.ones(6, 6).tril().triu(-1)
    _, cache = run.model_at().run_with_cache(TOKENS)
    values = cache["2.branch.qkv"][:, :, 16:]
    torch.testing.assert_close(cache["blocks.0.attn.hook_z"].flatten(2), window / window.sum(1, keepdim=True) @ values)


def test_heads_that_are_stacked_before_the_examples_show_no_patterns():
    points = abrupt.wrap(stack(Residual(Windowed(heads_first=True))), BATCH).hook_names()
    assert "blocks.0.attn.hook_z" in points and "blocks.0.attn.hook_pattern" not in points


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_hook_inside_activation_checkpointing_is_refused(reentrant, tmp_path):
    class Checkpointed(Residual):
        def forward(self, x):
            return x + checkpoint(self.branch, x, use_reentrant=reentrant)

    plain, saving = (
        train(lambda kind=kind: stack(kind(Windowed())), tmp_path / kind.__name__) for kind in (Residual, Checkpointed)
    )
    torch.testing.assert_close(saving.weights_at(2), plain.weights_at(2))
    with pytest.raises(abrupt.InputError, match="activation checkpointing"):
        abrupt.fork(
            saving,
            tmp_path / "fork",
            step=0,
            overrides={"train.interventions": [{"hook": "blocks.0.attn.hook_z", "action": "zero"}]},
        )


def test_a_module_that_answers_only_given_targets_trains(tmp_path):
    class Nano(nn.Embedding):
        def forward(self, idx, targets=None):
            logits = super().forward(idx)
            return (logits[:, [-1]], None) if targets is None else (logits, F.cross_entropy(logits.mT, targets))

    run = train(lambda: Nano(5, 5), tmp_path / "run")
    assert torch.equal(run.model_at()(TOKENS), run.weights_at()["weight"][TOKENS])


def test_a_module_that_exists_already_is_left_alone(tmp_path):
    module = stack(mlp())
    before = {name: weight.clone() for name, weight in module.state_dict().items()}
    run = train(lambda: module, tmp_path / "run")
    for found in (module.state_dict(), run.weights_at(0)):
        torch.testing.assert_close(dict(found), before, atol=0, rtol=0)


def test_a_changed_module_is_noticed(tmp_path):
    run = train(lambda task: own_modules.gpt(task, heads=2), tmp_path / "run")
    rows = len(abrupt.analyze(run, "attention", steps=[2], progress=False)["attention"])
    abrupt.register_model("test.layout")(lambda task: own_modules.gpt(task, heads=4))
    assert len(abrupt.analyze(run, "attention", steps=[2], progress=False)["attention"]) == 2 * rows
    with pytest.warns(abrupt.AbruptWarning, match="model_code was"):
        abrupt.fork(run, tmp_path / "fork", step=0, progress=False)


def test_an_analysis_follows_its_settings_and_may_use_threads(tmp_path):
    @dataclass
    class Settings:
        positions: list

    run, settings = train(lambda: stack(mlp()), tmp_path / "run"), Settings([0])

    @abrupt.register_analysis("test.threaded")
    def threaded(model, batch):
        with ThreadPoolExecutor(1) as pool:
            return {"count": pool.submit(model, batch.tokens).result()[0, settings.positions].numel()}

    for count in (5, 10):
        assert abrupt.analyze(run, "test.threaded", steps=[2], progress=False)["test.threaded"][0]["count"] == count
        settings.positions.append(1)
    disarm_analysis("test.threaded")


def test_a_model_says_what_it_cannot_do_and_leaves_random_hooks_random():
    model = abrupt.wrap(stack(mlp()), BATCH)
    noisy = [model.run_with_hooks(TOKENS, [("0", lambda x, _: x + torch.randn_like(x))]) for _ in range(2)]
    assert not torch.equal(*noisy)
    with pytest.raises(abrupt.InputError, match="run_with_hooks"):
        model.get_submodule("2").register_forward_hook(print)
    with pytest.raises(abrupt.InputError, match="state_dict"):
        pickle.dumps(model._model)


def test_each_recorded_run_keeps_its_own_data_and_needs_its_own_module(tmp_path):
    module = stack(mlp())
    with abrupt.Recorder(tmp_path / "run", module) as recorder:
        recorder.checkpoint(0)
    other = abrupt.Batch(tokens=TOKENS, targets=TOKENS.flip(1))
    runs = [abrupt.Run(tmp_path / "run", module=module, data=data) for data in (BATCH, other)]
    expected = [F.cross_entropy(module(TOKENS).mT, data.targets).item() for data in (BATCH, other)]
    assert [abrupt.evaluate(run)["loss"] for run in runs] == pytest.approx(expected)
    with pytest.raises(abrupt.InputError, match="which the module lacks"):
        abrupt.Run(tmp_path / "run", module=nn.Sequential(nn.Embedding(5, 8)), data=BATCH).model_at()
