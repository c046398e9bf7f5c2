"""A registered PyTorch module gets what the built-in transformer gets."""

import copy
import os
import signal
import subprocess
import sys
import traceback

import abrupt
import own_modules
import pytest
import torch
import torch.nn.functional as F
from torch import nn

TASK = {"type": "markov_chain", "states": 5, "length": 6}
INFO = abrupt.TaskInfo(positions=6, vocabulary=5, outputs=5)
THREE = ["test.gpt", "test.encoder", "test.opt"]


def config(model, optimizer="adam", **train):
    return {
        "device": "cpu",
        "threads": 1,
        "task": TASK,
        "model": {"type": model} if isinstance(model, str) else model,
        "optimizer": {"type": optimizer, "learning_rate": 1e-2},
        "train": {"steps": 9, "batch_size": 8, "eval_every": 4, "eval_size": 16, "checkpoint_every": 3, **train},
    }


def train(folder, *given, **settings):
    return abrupt.train(config(*given, **settings), folder, progress=False)


def same_tensors(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


@pytest.mark.parametrize("model", [*THREE, "test.batch_norm"])
def test_a_killed_run_resumes_and_forks_to_the_same_bits(model, tmp_path):
    whole = train(tmp_path / "whole", model, "swan", measure=["test.kill"])
    command = [sys.executable, "-m", "abrupt", "train", whole.folder / "config.json", "--out", tmp_path / "killed"]
    killed = subprocess.run([*command, "--plugin", own_modules.__file__], env=os.environ | {"KILL": "1"}, check=False)
    assert killed.returncode == -signal.SIGKILL and abrupt.Run(tmp_path / "killed").checkpoints == [0, 3, 6]

    torch.manual_seed(123)
    state = torch.get_rng_state()
    assert same_tensors(abrupt.resume(tmp_path / "killed", progress=False).weights_at(9), whole.weights_at(9))
    assert same_tensors(
        abrupt.fork(whole, tmp_path / "fork", step=3, progress=False).weights_at(9), whole.weights_at(9)
    )
    assert torch.equal(state, torch.get_rng_state())


def test_a_sweep_sends_modules_to_its_workers(tmp_path):
    study = abrupt.sweep(
        config("test.gpt"), tmp_path / "study", grid={"model.type": THREE}, seeds=[0, 1], jobs=1, progress=False
    )
    for model in THREE:
        alone = train(tmp_path / model, model)
        assert same_tensors(study[f"model.type={model},seed=0"].weights_at(9), alone.weights_at(9))
        assert not same_tensors(study[f"model.type={model},seed=1"].weights_at(0), alone.weights_at(0))


@pytest.mark.parametrize("model", THREE)
def test_the_analyses_find_blocks_and_heads(model, tmp_path):
    run = train(tmp_path / "run", model)
    names = [
        "probes",
        "ablation",
        "attention",
        "patching",
        "attribution",
        "curvature",
        "logit_lens",
        "geometry",
        "embeddings",
    ]
    tables = abrupt.analyze(run, [*names, "signatures", "transplant", "loss_credit"], steps=[9], progress=False)
    assert {row["layer"] for row in tables["probes"]} == {0, 1, 2}
    assert [(row["layer"], row["head"]) for row in tables["ablation"] if row["scope"] == "head"] == [
        (0, 0),
        (0, 1),
        (1, 0),
        (1, 1),
    ]
    assert [row["hook"] for row in tables["patching"] if row["scope"] == "layer"] == [
        f"blocks.{n}.attn.hook_z" for n in (0, 1)
    ]
    assert tables["curvature"][0]["top"] > 0
    page = run.report().path.read_text()
    assert all(f'"name":"{name}"' in page for name in names)


@pytest.mark.parametrize("model", [*THREE, "test.separate_heads", "test.declared"])
def test_hooks_change_nothing_until_they_edit(model, tmp_path):
    run = train(tmp_path / "run", model, steps=3)
    loaded, tokens = run.model_at(), run.held_out().tokens
    output, cache = loaded.run_with_cache(tokens)
    torch.testing.assert_close(output, loaded(tokens))
    assert cache["blocks.1.hook_resid_pre"].shape == (16, 6, 16) and cache["blocks.0.attn.hook_z"].shape[:2] == (16, 6)
    for point in loaded.hook_names("blocks.*.hook_*"):
        assert not torch.allclose(loaded.run_with_hooks(tokens, [(point, lambda x, _: x.flip(0))]), output), point


def test_training_follows_a_plain_loop(tmp_path):
    run = train(tmp_path / "run", "test.batch_norm")
    module = own_modules.WithBatchNorm(INFO)
    module.load_state_dict(run.weights_at(0))
    optimizer = torch.optim.Adam(module.parameters(), 1e-2)
    for step in range(9):
        batch = run.batch_at(step)
        optimizer.zero_grad()
        F.cross_entropy(module(batch.tokens).mT, batch.targets).backward()
        optimizer.step()
    stored = run.weights_at(9)
    assert stored["calls"] == 9 == stored["norm.num_batches_tracked"]  # evaluation has left the buffers alone
    # A bias before a batch norm has a gradient of rounding errors, which Adam scales up to its learning rate.
    for name in ("embed.weight", "hidden.weight", "head.weight", "norm.running_var", "temperature", "noise"):
        torch.testing.assert_close(stored[name].squeeze(), module.state_dict()[name], atol=1e-4, rtol=1e-4)


def test_silencing_a_head_equals_zeroing_its_columns(tmp_path):
    run = train(tmp_path / "run", "test.encoder")
    model, tokens = run.model_at(), run.held_out().tokens
    module = own_modules.Encoder(INFO).eval()
    module.load_state_dict(model.state_dict())
    layer = module.encoder.layers[0].self_attn
    states = module.embed(tokens.t()) + module.positions
    _, pattern = layer(states, states, states, attn_mask=torch.ones(6, 6).triu(1).bool(), average_attn_weights=False)
    torch.testing.assert_close(model.run_with_cache(tokens)[1]["blocks.0.attn.hook_pattern"], pattern)

    layer.out_proj.weight.data[:, 8:] = 0
    silenced = model.run_with_hooks(tokens, [("blocks.0.attn.hook_z", lambda z, _: z * torch.tensor([[1], [0]]))])
    torch.testing.assert_close(silenced, module(tokens))


def test_a_tied_weight_is_one_parameter_and_a_submodule_a_hook_point(tmp_path):
    run = train(tmp_path / "run", "test.gpt")
    model, tokens = run.model_at(), run.held_out().tokens
    assert "lm_head.weight" not in run.weights_at() and model.lm_head.weight is model.wte.weight
    module = own_modules.gpt(INFO).eval()
    module.load_state_dict(model.state_dict())
    _, cache = model.run_with_cache(tokens)
    normalized = module.h[0].ln_2(cache["h.0.attn"] + cache["blocks.0.hook_resid_pre"])
    torch.testing.assert_close(cache["h.0.mlp.0"], module.h[0].mlp[0](normalized))  # before the ReLU writes into it


def test_dropout_acts_in_training_alone(tmp_path):
    with_it, without = (train(tmp_path / str(rate), {"type": "test.gpt", "dropout": rate}) for rate in (0.5, 0.0))
    assert with_it.metrics[0]["loss"] == without.metrics[0]["loss"]
    assert with_it.metrics[1]["train_loss"] != without.metrics[1]["train_loss"]


@pytest.mark.parametrize(
    ("model", "task"), [("gpt2", TASK), ("bert", {"type": "matrix_completion", "rows": 2, "columns": 3, "rank": 1})]
)
def test_an_export_brought_back_gives_the_native_tables(model, task, tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"type": model, "width": 16, "layers": 2, "heads": 2, "init_std": 0.2}
    native = abrupt.train(config(sizes) | {"task": task}, tmp_path / "native", progress=False)
    folder = abrupt.export_hugging_face(native, tmp_path / "export")
    kind = transformers.AutoModelForCausalLM if model == "gpt2" else transformers.AutoModelForTokenClassification
    abrupt.register_model("test.exported")(lambda: kind.from_pretrained(folder))
    back = abrupt.train(config("test.exported", steps=0) | {"task": task}, tmp_path / "back", progress=False)

    names = ["ablation", "attention", "attribution", "logit_lens", "patching", "probes", "signatures"]
    expected, found = (abrupt.analyze(run, names, steps=run.checkpoints[-1:], progress=False) for run in (native, back))
    for name in names:
        assert len(found[name]) == len(expected[name])
        for one, other in zip(found[name], expected[name], strict=True):
            numbers = {
                key: value
                for key, value in other.items()
                if isinstance(value, float) and "radius" not in key and key != "robust_r2"
            }
            assert {key: one[key] for key in numbers} == pytest.approx(numbers, abs=1e-5, rel=1e-5), name
            assert one.get("hook") == other.get("hook") and one.get("kind") == other.get("kind")


def test_heads_without_patterns_are_ablated_by_their_means(tmp_path):
    for model in ("test.separate_heads", "test.declared"):
        rows = abrupt.analyze(train(tmp_path / model, model), "ablation", steps=[9], progress=False)["ablation"]
        heads = [row for row in rows if row["scope"] == "head"]
        assert len(heads) == 8 and all(
            row["damage"] != 0 and row["interventions"][0]["action"] == "mean" for row in heads
        )
    with pytest.raises(abrupt.InputError, match="declare output_projections and heads"):
        abrupt.analyze(train(tmp_path / "undeclared", "test.undeclared"), "ablation", progress=False)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"type": "test.encoder", "masked": False}, "is not causal"),
        ({"type": "test.gpt", "widht": 8}, "did you mean width"),
        ({"type": "test.gpt", "width": "wide"}, "its default is of type int"),
        ({"type": "test.last"}, r"must give outputs \[batch, position, output\]"),
        ({"type": "test.misnamed"}, "blocks names layers"),
    ],
)
def test_a_module_that_does_not_fit_is_refused_before_any_file_is_written(model, message, tmp_path):
    abrupt.register_model("test.last")(lambda: nn.Sequential(nn.Embedding(5, 5), nn.Flatten()))
    abrupt.register_model("test.misnamed", blocks="layers.*")(own_modules.gpt)
    with pytest.raises(abrupt.InputError, match=message):
        train(tmp_path / "run", model)
    assert not (tmp_path / "run").exists()


def test_an_error_in_the_module_keeps_its_traceback_and_the_run_resumes(tmp_path):
    budget = [5]

    @abrupt.register_model("test.failing")
    class Failing(nn.Embedding):
        def __init__(self):
            super().__init__(5, 5)

        def forward(self, tokens):
            budget[0] -= self.training
            if budget[0] == 0:
                raise KeyError("my own fault")
            return super().forward(tokens)

    with pytest.raises(KeyError, match="my own fault") as raised:
        train(tmp_path / "run", "test.failing")
    assert (
        traceback.extract_tb(raised.tb)[-1].name == "forward" and abrupt.Run(tmp_path / "run").status == "interrupted"
    )
    budget[0] = -1
    assert same_tensors(
        abrupt.resume(tmp_path / "run", progress=False).weights_at(9),
        train(tmp_path / "whole", "test.failing").weights_at(9),
    )


def test_a_run_opens_without_its_module(tmp_path):
    run = train(tmp_path / "run", "test.gpt")
    command = [sys.executable, "-m", "abrupt"]
    assert subprocess.run([*command, "report", run], check=False).returncode == 0
    refused = subprocess.run([*command, "eval", run], capture_output=True, text=True, check=False)
    assert refused.returncode == 2 and "test.gpt" in refused.stderr and "--plugin" in refused.stderr


def test_a_recorded_run_with_its_module_and_data_is_analysed(tmp_path):
    module, tokens = own_modules.gpt(INFO), torch.randint(5, (24, 7), generator=torch.Generator().manual_seed(0))
    data = abrupt.Batch(tokens=tokens[:, :-1], targets=tokens[:, 1:])
    optimizer, first = torch.optim.Adam(module.parameters(), 1e-2), copy.deepcopy(module).eval()
    with abrupt.Recorder(tmp_path / "run", module) as recorder:
        for step in range(3):
            recorder.checkpoint(step)
            module(data.tokens, data.targets)[1].backward()
            optimizer.step()
    with pytest.raises(abrupt.InputError, match="module=..., data=..."):
        recorder.run.model_at(0)

    run = abrupt.Run(tmp_path / "run", module=module, data=data)
    expected = first(data.tokens, data.targets)
    torch.testing.assert_close(run.model_at(0)(data.tokens), expected[0])
    assert abrupt.evaluate(run, 0)["loss"] == pytest.approx(expected[1].item())
    tables = abrupt.analyze(run, steps=[0, 2], progress=False) | abrupt.analyze(
        run, "curvature", steps=[2], progress=False
    )
    assert {"ablation", "attention", "probes", "patching", "geometry", "transplant", "curvature"} <= tables.keys()
    assert tables["ablation"][0]["loss"] == pytest.approx(expected[1].item()) and module.training
    with pytest.raises(abrupt.InputError, match="another training loop"):
        abrupt.fork(run, tmp_path / "fork")

    without_run = abrupt.ablation(first, data)
    assert [row["loss"] for row in without_run] == pytest.approx(
        [row["loss"] for row in tables["ablation"] if row["step"] == 0]
    )
