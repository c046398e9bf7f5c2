"""SWAN and the recorder, in a training loop of plain PyTorch."""

import copy

import abrupt
import pytest
import torch


def polar_direction(gradient):
    """SWAN's definition, with exact whitening."""
    tall = gradient.shape[0] > gradient.shape[1]
    wide = (gradient.T if tall else gradient).double()
    left, _, right = torch.linalg.svd(wide / wide.square().mean(1, keepdim=True).sqrt(), full_matrices=False)
    direction = (left @ right) * wide.shape[1] ** 0.5
    return (direction.T if tall else direction).float()


def test_swan_follows_its_definition_in_each_group_under_a_scheduler():
    torch.manual_seed(0)
    wide, tall, unused = (torch.nn.Parameter(torch.randn(shape)) for shape in [(5, 19), (23, 7), (3, 3)])
    groups = [{"params": [wide, unused]}, {"params": [tall], "lr": 0.3, "weight_decay": 0.5}]
    optimizer = abrupt.optim.SWAN(groups, lr=0.1, iterations=30)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    for factor in (1, 0.5):
        gradients = torch.randn(5, 19), torch.randn(23, 7)
        wide.grad, tall.grad = (gradient.clone() for gradient in gradients)
        expected = (
            wide - 0.1 * factor * polar_direction(wide.grad),
            tall * (1 - 0.15 * factor) - 0.3 * factor * polar_direction(tall.grad),
            unused.clone(),
        )
        optimizer.step()
        scheduler.step()
        torch.testing.assert_close((wide, tall, unused), expected, atol=1e-5, rtol=0)
        torch.testing.assert_close((wide.grad, tall.grad), gradients, atol=0, rtol=0)

    other = abrupt.optim.SWAN([{"params": [wide, unused]}, {"params": [tall]}])
    other.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    assert (other.param_groups[1]["lr"], other.param_groups[1]["iterations"]) == (0.075, 30)


def test_swans_defaults_are_the_configs():
    config = abrupt.load_config("configs/quick.json", {"optimizer": {"type": "swan"}})["optimizer"]
    defaults = abrupt.optim.SWAN([torch.ones(2, 2)]).defaults
    assert defaults == {key: config["learning_rate" if key == "lr" else key] for key in defaults}


@pytest.mark.parametrize("make", [torch.Tensor.bfloat16, torch.Tensor.double, lambda x: x.T.contiguous().T])
def test_swan_takes_other_types_and_layouts(make):
    torch.manual_seed(0)
    weight = make(torch.zeros(4, 9))
    weight.grad = make(torch.randn(4, 9))
    abrupt.optim.SWAN([weight], lr=1, iterations=30).step()
    tolerance = 2**-7 if weight.dtype == torch.bfloat16 else 1e-4
    torch.testing.assert_close(weight.float(), -polar_direction(weight.grad), atol=1e-5, rtol=tolerance)


def test_swan_refuses_vectors_and_bad_options():
    with pytest.raises(ValueError, match=r"shape \[3\]"):
        abrupt.optim.SWAN(torch.nn.Linear(2, 3).parameters())
    with pytest.raises(ValueError, match="beta is 2"):
        abrupt.optim.SWAN([torch.ones(2, 2)], beta=2)


@pytest.fixture
def module():
    return torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 1, bias=False))


def test_a_recorded_run_has_drops_weights_and_geometry(module, tmp_path):
    with abrupt.Recorder(tmp_path, module) as recorder:
        for step in range(201):
            recorder.log(step, loss=torch.tensor(2.0 if step < 120 else 0.5))
            if step % 100 == 0:
                module[2].weight.data.fill_(step)
                recorder.checkpoint(step)
                assert recorder.run.metrics[-1]["step"] == step
            recorder.log(step, {"val/accuracy": 0.5}, norm=float("nan"))
    run = abrupt.Run(tmp_path)
    assert (run.status, run.checkpoints, len(run.metrics)) == ("finished", [0, 100, 200], 201)
    assert run.metrics[100].items() >= {"step": 100, "loss": 2, "val/accuracy": 0.5, "norm": None}.items()
    assert [drop["step"] for drop in run.drops] == [pytest.approx(120, abs=1)]
    torch.testing.assert_close(run.weights_at(200), dict(module.state_dict()))

    (table,) = abrupt.analyze(run, steps="all").values()
    assert [row["value"] for row in table if (row["layer"], row["measure"]) == (2, "weight_norm")] == [0, 200, 400]
    out = tmp_path.with_name("out")
    for call, *arguments in [
        (run.model_at,),
        (abrupt.resume, run),
        (abrupt.zoom, run),
        (abrupt.analyze, run, "probes"),
        (abrupt.fork, run, out),
        (abrupt.export_hugging_face, run, out),
        (abrupt.sweep, {"run": run}, out),
    ]:
        with pytest.raises(abrupt.InputError, match="recorded"):
            call(*arguments)


def test_a_recording_survives_an_exception_and_goes_on(module, tmp_path):
    with pytest.raises(KeyError), abrupt.Recorder(tmp_path, module) as recorder:
        for step in range(5):
            recorder.log(step, loss=1)
            recorder.checkpoint(step)
        raise KeyError
    assert abrupt.Run(tmp_path).status == "interrupted"
    with pytest.raises(abrupt.InputError, match="already"):
        abrupt.Recorder(tmp_path, module)
    with abrupt.Recorder(tmp_path, module, resume=True) as recorder:
        recorder.log(3, loss=0)
        with pytest.raises(abrupt.InputError, match="must not go back"):
            recorder.log(2, loss=0)
    assert [row["loss"] for row in recorder.run.metrics] == [1, 1, 1, 0]
    assert (
        recorder.run.checkpoints == [0, 1, 2, 3] and (tmp_path / "abandoned-1" / "checkpoints" / "000000004").exists()
    )
    with pytest.warns(abrupt.AbruptWarning, match="keeps the watch"):
        abrupt.Recorder(tmp_path, module, resume=True, watch={"accuracy": "up"}).close()
