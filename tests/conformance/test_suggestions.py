"""An unknown name gets a guess if one is near, and otherwise the choices."""

import pytest


@pytest.mark.parametrize(
    ("key", "guess"),
    [
        ("model.widht", "width"),
        ("model.n_layers", "layers"),
        ("model.MLP-width", "mlp_width"),
        ("optimizer.wd", "weight_decay"),
        ("train.schedule.warmup", "warmup_steps"),
    ],
)
def test_a_misspelt_or_abbreviated_key_gets_a_guess(abrupt, tmp_path, key, guess):
    assert f"did you mean {guess}?" in abrupt(*abrupt.training(tmp_path / "run", {key: 1}), status=2).stderr


@pytest.mark.parametrize(
    ("changes", "choice"),
    [
        ({"model.experts": 8}, "layers"),
        ({"train.epochs": 3}, "batch_size"),
        ({"optimizer.type": "shampoo"}, "swan"),
        ({"train.freeze": ["decoder"]}, "attention"),
        ({"train.interventions": [{"hook": "model.decoder.output_gate", "action": "zero"}]}, "hook_embed"),
    ],
)
def test_a_name_that_is_near_none_gets_the_choices(abrupt, tmp_path, changes, choice):
    message = abrupt(*abrupt.training(tmp_path / "run", changes), status=2).stderr
    assert "did you mean" not in message and choice in message


def test_so_do_analyses_and_commands(abrupt, tiny_run):
    for words, choice in [(["analyze", tiny_run, "saliency"], "probes"), (["plot"], "report")]:
        message = abrupt(*words, status=2).stderr
        assert "did you mean" not in message and choice in message
