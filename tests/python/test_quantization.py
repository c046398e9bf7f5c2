"""The low-rank correction against its closed forms, and quantized runs against a plain reading of their files."""

import abrupt
import numpy as np
import pytest
import torch
from scipy.linalg import hadamard

EXACT = {"rotate": False, "damping": 0, "deflate": False}


@pytest.fixture(params=[(12, 20), (30, 20)])
def layer(request):
    torch.manual_seed(0)
    outputs, inputs = request.param
    mixing = torch.randn(inputs, inputs) * torch.logspace(-1, 0, inputs)[:, None]
    return torch.randn(outputs, inputs).double(), (torch.randn(500, inputs) @ mixing).double()


def rounded(values, scales, bits=4):
    return (values / scales).round().clamp(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) * scales


def rounded_inputs(inputs, fit):
    return rounded(inputs, inputs.abs().amax(-1, keepdim=True) / 7 * fit.clip)


def loss(fit, weight, inputs):
    return (fit(inputs) - inputs @ weight.T).square().sum().item()


def test_the_correction_removes_the_largest_singular_values_of_the_error(layer):
    weight, x = layer
    fit = abrupt.quantize_matrix(weight, x, rank=0.25, **EXACT)
    error = weight @ x.T - fit.weight @ rounded_inputs(x, fit).T
    removed = torch.linalg.svdvals(error @ torch.linalg.pinv(x.T) @ x.T)[: min(weight.shape) // 4]
    assert loss(fit, weight, x) == pytest.approx((error.square().sum() - removed.square().sum()).item())
    torch.testing.assert_close(rounded(fit.weight, fit.scales[:, None]), fit.weight)


def test_with_unrounded_weights_the_loss_is_the_discarded_eigenvalues(layer):
    weight, x = layer
    fit = abrupt.quantize_matrix(weight, x, rank=0.25, weight_bits=16, **EXACT)
    y = rounded_inputs(x, fit)
    values = torch.linalg.eigvalsh(weight @ (x.T @ x - x.T @ y @ torch.linalg.solve(y.T @ y, y.T @ x)) @ weight.T)
    assert loss(fit, weight, x) == pytest.approx(values[: -(min(weight.shape) // 4)].sum().item())


def test_deflation_keeps_the_principal_directions_exact_and_rounds_the_rest(layer):
    weight, x = layer[0], layer[1] + 10
    fit = abrupt.quantize_matrix(weight, x, rank=0.25, rotate=False)
    principal = torch.linalg.svd(x, full_matrices=False).Vh[: min(weight.shape) // 4]
    kept = x @ principal.T @ principal
    torch.testing.assert_close(fit(kept), kept @ weight.T)
    torch.testing.assert_close(fit(x), kept @ weight.T + rounded_inputs(x - kept, fit) @ fit.weight.T)


def test_deflation_beats_the_papers_correction_on_inputs_with_a_large_mean(layer):
    weight, x = layer[0], layer[1] + 10
    deflated, papers = (abrupt.quantize_matrix(weight, x, deflate=deflate) for deflate in (True, False))
    assert loss(deflated, weight, x) < loss(papers, weight, x)


def test_a_weight_of_low_rank_gets_the_papers_correction_and_a_vanishing_rank_gets_none(layer):
    weight, x = layer[0][:1], layer[1]
    fit = abrupt.quantize_matrix(weight, x)
    assert not fit.deflates
    torch.testing.assert_close(fit(x), x @ weight.T)
    assert abrupt.quantize_matrix(*layer, rank=1e-12).right is None


def test_gptq_is_a_least_squares_refit_after_each_column():
    torch.manual_seed(1)
    weight, x = torch.randn(5, 70).double(), (torch.randn(300, 70) @ torch.randn(70, 70)).double()
    fit = abrupt.quantize_matrix(weight, x, rank=0, activation_bits=16, **EXACT)
    expected = weight.clone()
    for column in range(70):
        left = x @ weight.T - x[:, :column] @ expected[:, :column].T
        expected[:, column] = rounded(torch.linalg.lstsq(x[:, column:], left).solution[0], fit.scales)
    torch.testing.assert_close(fit.weight, expected)


def test_on_uncorrelated_inputs_gptq_is_plain_rounding_with_the_best_clipping(layer):
    weight, x = layer
    options = {"rank": 0, "activation_bits": 16, "rotate": False}
    fit = abrupt.quantize_matrix(weight, torch.diag(x[0]), **options)
    torch.testing.assert_close(fit.weight, abrupt.quantize_matrix(weight, x, gptq=False, **options).weight)
    scales = weight.abs().amax(1, keepdim=True) / 7 * torch.arange(21, 101).view(-1, 1, 1) / 100
    least = (rounded(weight, scales) - weight).abs().pow(2.4).sum(2).amin(0)
    torch.testing.assert_close((fit.weight - weight).abs().pow(2.4).sum(1), least, rtol=1e-4, atol=0)


def test_more_rounds_never_do_worse(layer):
    losses = [loss(abrupt.quantize_matrix(*layer, rounds=rounds, **EXACT), *layer) for rounds in (1, 2, 5)]
    assert losses == sorted(losses, reverse=True)


@pytest.mark.parametrize("size", [1, 7, 96, 256, 576])
def test_the_rotation_is_orthogonal_and_flat(size):
    eye = torch.eye(size).double()
    turn = abrupt.quantize_matrix(eye, eye, rank=0, gptq=False, weight_bits=16, activation_bits=16).weight
    torch.testing.assert_close(turn @ turn.T, eye)
    assert turn.abs().max() <= np.sqrt(2 / size) + 1e-12
    if size == 256:
        np.testing.assert_allclose(turn / turn[:, :1], hadamard(256))
        assert turn[:12, 0].sign().tolist() == [1, -1, -1, 1, -1, -1, 1, 1, -1, -1, 1, -1], (
            "stored runs depend on these"
        )


def tiny(folder, model):
    config = {"device": "cpu", "threads": 1, "task": {"type": "markov_chain", "states": 6, "length": 9}}
    config["model"] = {"width": 24, "layers": 2, "heads": 2, "mlp_width": 37, "init_std": 0.2} | model
    config |= {"optimizer": {"type": "adam"}, "train": {"steps": 3, "batch_size": 8, "eval_size": 64}}
    return abrupt.train(config, folder, progress=False)


@pytest.mark.parametrize("family", ["gpt2", "llama", "gpt_neox", "olmo2"])
def test_a_run_errs_less_with_each_part_and_not_at_all_without_rounding(tmp_path, family):
    run = tiny(tmp_path / "run", {"type": family, "rotary_fraction": 0.5})
    tokens, errors = run.held_out().tokens, []
    unrounded = {"weight_bits": 16, "activation_bits": 16}
    for index, options in enumerate([{"rank": 0, "gptq": False}, {"rank": 0}, {"rank": 0.3}, unrounded]):
        quantized = abrupt.quantize(run, tmp_path / str(index), progress=False, **options)
        errors.append((quantized.model_at(3)(tokens) - run.model_at(3)(tokens)).square().mean().item())
        assert abrupt.evaluate(quantized).items() <= quantized.metrics[-1].items()
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 1e-10


def test_the_stored_codes_give_what_the_hooks_see(tmp_path):
    run = tiny(tmp_path / "run", {"type": "gpt2"})
    quantized = abrupt.quantize(run, tmp_path / "small", rotate=False, progress=False)
    stored = {name.removeprefix("blocks.1.mlp.output."): value for name, value in quantized.weights_at(3).items()}
    assert (stored["codes"].dtype, stored["codes"].shape, "weight" in stored) == (torch.uint8, (24, 19), False)
    levels = torch.stack([stored["codes"] % 16, stored["codes"] // 16], 2).flatten(1)[:, :37].float() - 8
    _, cache = quantized.model_at(3).run_with_cache(run.held_out().tokens)
    x = cache["blocks.1.mlp.hook_post"]
    rest = x - x @ stored["right"].T @ stored["right"]
    y = rounded(rest, rest.abs().amax(-1, keepdim=True) / 7 * stored["clip"])
    expected = y @ levels.T * stored["scales"] + x @ (stored["left"] @ stored["right"]).T + stored["bias"]
    torch.testing.assert_close(cache["blocks.1.hook_mlp_out"], expected)

    assert "ablation" in abrupt.analyze(quantized, steps=[3], progress=False)
    for refused in (lambda one: abrupt.resume(one, 5), lambda one: abrupt.export_hugging_face(one, tmp_path / "out")):
        with pytest.raises(abrupt.InputError, match="quantized"):
            refused(quantized)
    with pytest.raises(abrupt.InputError, match="quantized already"):
        abrupt.quantize(quantized, tmp_path / "twice")


def test_short_examples_are_made_up_for_by_more_of_them(tmp_path):
    run = tiny(tmp_path / "run", {"type": "gpt2", "layers": 1, "mlp_width": 360})
    record = abrupt.quantize(run, tmp_path / "small", progress=False).record
    assert record["first_weights"]["quantized"]["examples"] == 4 * 360 / 9
