"""SWAN and the recorder, in a training loop of plain PyTorch."""

import copy
import multiprocessing
import os
import signal
import time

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


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_swan_decays_and_moves_16_bit_weights_by_less_than_their_spacing(dtype):
    steps, side = 100, 64
    decayed, moved = torch.ones(side, side, dtype=dtype), -torch.ones(side, side, dtype=dtype)
    decayed.grad, moved.grad = torch.zeros_like(decayed), -torch.ones_like(moved)
    optimizer = abrupt.optim.SWAN([{"params": [decayed], "weight_decay": 2}, {"params": [moved]}], lr=1e-4)
    generator_state = torch.get_rng_state()
    for _ in range(steps):
        optimizer.step()
    # Each rounding has a deviation of at most half the spacing below 1, which is eps / 2.
    deviation = torch.finfo(dtype).eps / 4 * steps**0.5
    for weight, exact in [(decayed, (1 - 2e-4) ** steps), (moved, -1 + 1e-4 * steps)]:
        assert weight.double().mean().item() == pytest.approx(exact, abs=5 * deviation / side)
        assert weight.double().std().item() < 1.1 * deviation

    twin = decayed.clone()
    twin.grad = decayed.grad
    restored = abrupt.optim.SWAN([{"params": [twin]}, {"params": [moved.clone()]}])
    restored.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    optimizer.step()
    restored.step()
    assert twin.equal(decayed) and torch.get_rng_state().equal(generator_state)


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
    assert [row["loss"] for row in abrupt.Run(tmp_path / "abandoned-1").metrics] == [1] * 5


def record(folder, module, steps, value, **options):
    """Logs `value`, and at every tenth step saves it as the last layer's weights."""
    with abrupt.Recorder(folder, module, resume=True, **options) as recorder:
        for step in steps:
            recorder.log(step, loss=value, accuracy=0.5)
            if step % 10 == 0:
                module[2].weight.data.fill_(value)
                recorder.checkpoint(step)
    return recorder.run


def saved_values(run):
    return {step: run.weights_at(step)["2.weight"][0, 0].item() for step in run.checkpoints}


def test_a_script_that_starts_again_moves_the_whole_earlier_try_aside(module, tmp_path):
    first = record(tmp_path, module, range(21), 1, config={"lr": 0.1})
    rows, tables = first.metrics, abrupt.analyze(first, steps="all", progress=False)
    run = record(tmp_path, module, range(2), 2, config={"lr": 0.2})
    assert ([row["loss"] for row in run.metrics], saved_values(run), run.config["lr"]) == ([2, 2], {0: 2}, 0.2)
    aside = abrupt.Run(tmp_path / "abandoned-1")
    assert (aside.metrics, saved_values(aside), aside.config["lr"]) == (rows, {0: 1, 10: 1, 20: 1}, 0.1)
    assert aside.table("geometry") == tables["geometry"] and not (tmp_path / "analysis").exists()


def test_going_on_moves_aside_only_what_it_replaces_and_keeps_the_settings_that_it_does_not_give(module, tmp_path):
    record(tmp_path, module, range(11), 1, watch={"accuracy": "up"}, config={"lr": 0.1})
    run = record(tmp_path, module, range(11, 21), 2)
    assert (run.config["drops"][0]["metric"], run.config["lr"]) == ("accuracy", 0.1)
    assert not list(tmp_path.glob("abandoned-*"))
    record(tmp_path, module, [20], 2)  # which saves the same weights again
    assert abrupt.Run(tmp_path / "abandoned-1").checkpoints == []
    record(tmp_path, module, [20], 3, config={"lr": 0.2})
    assert (saved_values(run), saved_values(abrupt.Run(tmp_path / "abandoned-2"))) == ({0: 1, 10: 1, 20: 3}, {20: 2})
    assert [(part["from_step"], part["config"]["lr"]) for part in run.record["stretches"]] == [(0, 0.1), (20, 0.2)]


def test_a_recording_stays_in_its_folder_when_the_working_directory_changes(module, tmp_path, monkeypatch):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    with abrupt.Recorder("run", module) as recorder:
        monkeypatch.chdir(elsewhere)
        recorder.log(0, loss=1)
        recorder.checkpoint(0)
    run = abrupt.Run(tmp_path / "run")
    assert (len(run.metrics), run.checkpoints, run.status, list(elsewhere.iterdir())) == (1, [0], "finished", [])


def test_a_row_grows_and_shrinks_after_its_checkpoint(module, tmp_path):
    with abrupt.Recorder(tmp_path, module) as recorder:
        for step in range(3):
            recorder.log(step, loss=0.123456789)
            recorder.checkpoint(step)
            recorder.log(step, loss=1)
            assert recorder.run.metrics[-1]["loss"] == 1
            recorder.log(step, accuracy=step)
    assert [(row["loss"], row["accuracy"]) for row in recorder.run.metrics] == [(1, 0), (1, 1), (1, 2)]
    assert list(abrupt.read_logs(tmp_path / "tensorboard", metric="accuracy").values()) == [([0, 1, 2], [0, 1, 2])]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_after_a_checkpoint_loses_no_row(module, tmp_path):
    def killed():
        recorder = abrupt.Recorder(tmp_path, module)
        recorder.log(7, loss=1)
        recorder.checkpoint(7)
        os.kill(os.getpid(), signal.SIGKILL)

    (process := multiprocessing.get_context("fork").Process(target=killed)).start()
    process.join()
    run = abrupt.Run(tmp_path)
    assert (process.exitcode, [row["step"] for row in run.metrics], run.checkpoints) == (-signal.SIGKILL, [7], [7])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_neither_holds_nor_releases_the_lock(module, tmp_path):
    def worker(seconds):
        process = multiprocessing.get_context("fork").Process(target=time.sleep, args=[seconds], daemon=True)
        process.start()
        return process

    with abrupt.Recorder(tmp_path, module):
        living = worker(60)
        worker(0).join()
        with pytest.raises(abrupt.InputError, match="another process"):
            abrupt.Recorder(tmp_path, module, resume=True)
    assert record(tmp_path, module, [0], 1).status == "finished" and living.is_alive()
    living.kill()


def test_sharded_weights_are_refused_by_name(tmp_path):
    from torch.distributed.fsdp import fully_shard

    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        sharded = torch.nn.Linear(4, 4, bias=False)
        fully_shard(sharded, mesh=torch.distributed.init_device_mesh("cpu", (1,)))
        with pytest.raises(abrupt.InputError, match="a weight is a DTensor"):
            abrupt.optim.SWAN(sharded.parameters())
        with pytest.raises(abrupt.InputError, match="weight is a DTensor"):
            abrupt.Recorder(tmp_path / "run", sharded)
    finally:
        torch.distributed.destroy_process_group()
    assert not (tmp_path / "run").exists()


def test_a_second_rank_of_torchrun_is_told_why_the_folder_is_taken(module, tmp_path, monkeypatch):
    with abrupt.Recorder(tmp_path, module) as first:
        first.log(0, loss=1)
        with pytest.raises(abrupt.InputError) as alone:
            abrupt.Recorder(tmp_path, module)
        assert "several copies" not in str(alone.value)
        monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
        monkeypatch.setenv("WORLD_SIZE", "2")
        for resume in (False, True):
            with pytest.raises(abrupt.InputError, match="torchrun, srun or mpirun started several copies"):
                abrupt.Recorder(tmp_path, module, resume=resume)
