"""Curvature, the learning coefficient and gradient noise of a user's own PyTorch loss."""

import abrupt
import pytest
import torch


@pytest.fixture
def problem():
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(4, 2, 5, dropout=0, activation="gelu", batch_first=True).double()
    layer.norm2.requires_grad_(False)
    return layer, *torch.randn(2, 64, 3, 4, dtype=torch.double)


def test_curvature_agrees_with_the_dense_hessian_even_through_fused_attention(problem):
    layer, x, y = problem
    trained = {name: value for name, value in layer.named_parameters() if value.requires_grad}

    def loss_at(flat):
        parts = flat.split([value.numel() for value in trained.values()])
        weights = {name: part.view_as(value) for (name, value), part in zip(trained.items(), parts, strict=True)}
        return (torch.func.functional_call(layer, weights, x) - y).square().mean()

    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        hessian = torch.autograd.functional.hessian(loss_at, torch.nn.utils.parameters_to_vector(trained.values()))
    values = torch.linalg.eigvalsh(hessian)
    with torch.no_grad():
        found = abrupt.curvature(lambda: (layer(x) - y).square().mean(), layer.parameters())
    assert [found["bottom"], found["top"], found["trace"]] == pytest.approx(
        [*values[[0, -1]].tolist(), values.sum().item()], rel=1e-3
    )
    assert all(value.grad is None for value in layer.parameters())

    top = abrupt.curvature(lambda: (layer(x) - y).square().mean(), layer.parameters(), bottom=False)
    assert top["top"] == pytest.approx(values[-1].item(), rel=1e-3)
    assert "bottom" not in top and top["lanczos_steps"] <= found["lanczos_steps"]


def test_the_noise_scale_is_that_of_the_examples_own_gradients(problem):
    layer, x, y = problem
    weight = layer.linear1.weight
    each = torch.stack(
        [
            torch.autograd.grad((layer(x[i, None]) - y[i] - 2 * x[i].flip(-1)).square().mean(), weight)[0]
            for i in range(64)
        ]
    )

    def loss():
        chosen = torch.randint(64, (16,))
        return (layer(x[chosen]) - y[chosen] - 2 * x[chosen].flip(-1)).square().mean()

    found = abrupt.gradient_noise(loss, weight, 16, batches=512)
    expected = each.var(0, correction=0).sum() / each.mean(0).square().sum()
    expected = expected.item()
    assert found["noise_scale"] == pytest.approx(expected, abs=4 * found["noise_scale_se"])
    assert found["noise_scale_se"] < 0.2 * expected


@pytest.mark.parametrize(("hidden", "expected"), [(3, 6.5), (4, 8)])
def test_a_linear_network_at_zero_has_about_its_known_learning_coefficient(hidden, expected):
    """Of Aoyagi and Watanabe. A finite temperature leaves an error, for which devinterp allows 40%."""
    first, second = torch.zeros(hidden, 5, requires_grad=True), torch.zeros(5, hidden, requires_grad=True)
    options = {"nbeta": 2000, "localization": 1, "draws": 2000, "chains": 2}
    problem = (lambda: (second @ first).square().sum()), [first, second]
    step_size = abrupt.calibrate_sgld(*problem, **options)["step_size"]
    found = abrupt.learning_coefficient(*problem, step_size=step_size, **options)
    assert found["learning_coefficient"] == pytest.approx(expected, rel=0.4)


def test_an_error_in_the_loss_leaves_the_parameters_as_they_were():
    point, calls = torch.ones(3, requires_grad=True), iter(range(10))

    def loss(batch):
        return point.square().sum() + 1 / (9 - next(calls))

    with pytest.raises(ZeroDivisionError):
        abrupt.learning_coefficient(loss, point, draws=6)
    assert point.tolist() == [1, 1, 1]
    with pytest.raises(abrupt.InputError, match="must be a function"):
        abrupt.curvature(point.sum(), point)
    with pytest.raises(abrupt.InputError, match="no parameters"):
        abrupt.curvature(point.sum, torch.ones(3))


@pytest.mark.parametrize("layer", [torch.nn.Dropout(), torch.nn.BatchNorm1d(3)], ids=["dropout", "batch norm"])
def test_a_module_that_training_mode_changes_is_refused_untouched(layer):
    module, x = torch.nn.Sequential(torch.nn.Linear(2, 3), layer), torch.randn(8, 2)
    before = {name: value.clone() for name, value in module.state_dict().items()}
    with pytest.raises(abrupt.InputError, match=r"call module.eval\(\)"):
        abrupt.curvature(lambda: module(x).square().mean(), module.parameters())
    torch.testing.assert_close(module.state_dict(), before)
    assert module(x).shape == (8, 3)  # outside the call, it trains as before
    assert abrupt.curvature(lambda: module.eval()(x).square().mean(), module.parameters())["top"] > 0
