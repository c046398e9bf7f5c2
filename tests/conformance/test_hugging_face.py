"""An export, loaded by Hugging Face, computes what we do."""

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForTokenClassification

VARIANTS = [
    {},
    {"kernels": "reference"},
    {"model.zero_token": 0, "model.positions": 20},
    {"model.activation": "gelu_tanh", "model.norm_epsilon": 1e-2},
    {"model.activation": "relu", "model.causal": True},
]


def exported(abrupt, run, step, folder):
    abrupt("export", run, "--step", step, "--out", folder)
    model, loading = AutoModelForTokenClassification.from_pretrained(folder, output_loading_info=True)
    assert not any(loading.values()), loading
    assert type(model).__name__ == "BertForTokenClassification"
    return model.double()


@pytest.mark.parametrize("changes", [*VARIANTS, {"model.biases": False}], ids=str)
def test_outputs_and_metrics_are_the_same(abrupt, tmp_path, changes):
    run = abrupt.train(tmp_path / "run", changes)
    metrics = abrupt.json("eval", run, "--out", tmp_path / "ours.safetensors")
    ours = load_file(tmp_path / "ours.safetensors")
    theirs = exported(abrupt, run, 20, tmp_path / "bert")(ours["tokens"]).logits.squeeze(-1).detach()

    torch.testing.assert_close(ours["predictions"].double(), theirs, rtol=0, atol=1e-5)
    errors, hidden = (theirs - ours["targets"]).square(), ours["tokens"] == 0
    assert metrics["loss"] == pytest.approx(errors.mean().item(), rel=1e-5)
    assert metrics["loss_masked"] == pytest.approx(errors[hidden].mean().item(), rel=1e-5)
    assert metrics["loss_observed"] == pytest.approx(errors[~hidden].mean().item(), rel=1e-5)


@pytest.mark.parametrize("changes", VARIANTS, ids=str)
def test_gradients_are_the_same(abrupt, tmp_path, changes):
    """One step of SGD at rate 1 subtracts the gradient itself."""
    sgd = {"optimizer.type": "sgd", "optimizer.learning_rate": 1, "train.steps": 1}
    run = abrupt.train(tmp_path / "run", changes | sgd)
    before, after = (exported(abrupt, run, step, tmp_path / str(step)) for step in (0, 1))
    abrupt("batch", run, "--step", 0, "--out", tmp_path / "batch.safetensors")
    batch = load_file(tmp_path / "batch.safetensors")
    (before(batch["tokens"]).logits.squeeze(-1) - batch["targets"]).square().mean().backward()

    for (name, old), new in zip(before.named_parameters(), after.parameters(), strict=True):
        if "token_type" not in name:
            allowed = 1e-5 * old.grad.abs().max().item() + 2e-7  # the second is a stored weight's rounding
            torch.testing.assert_close(old - new, old.grad, rtol=0, atol=allowed, msg=name)


def test_what_bert_cannot_express_is_refused(abrupt, tmp_path):
    run = abrupt.train(tmp_path / "run", {"model.norm_place": "pre", "train.steps": 0})
    assert "model.norm_place" in abrupt("export", run, "--out", tmp_path / "bert", status=2).stderr
    assert not (tmp_path / "bert").exists()
