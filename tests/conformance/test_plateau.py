"""The analyses of the plateau, through the command, against PyTorch in fp64."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from test_report import unfold
from transformers import AutoModelForCausalLM

SLOW = ["attribution", "connectivity", "curvature", "gradient_noise", "learning_coefficient", "trajectories"]
SMALL = {
    "task": {"type": "markov_chain", "states": 3, "length": 6},
    "model": {"type": "gpt2", "width": 6, "layers": 2, "heads": 2, "mlp_width": 7, "init_std": 0.4},
    "train.checkpoint_every": 2,
    "train.freeze": ["blocks.0.mlp.*"],
}


def rows(run, name, **labels):
    table = [json.loads(line) for line in (run / f"{name}.jsonl").read_text().splitlines()]
    return [row for row in table if labels.items() <= row.items()]


@pytest.fixture(scope="module")
def run(abrupt, tmp_path_factory):
    folder = abrupt.train(tmp_path_factory.mktemp("plateau") / "run", SMALL)
    assert set(SLOW) <= abrupt.json("analyze", folder, "--steps", "10,20")["left_out"].keys()
    abrupt("analyze", folder, *SLOW, "--steps", "10,20")
    return folder


@pytest.fixture(scope="module")
def peer(abrupt, run):
    """The model of step 10 in fp64, and the held-out data."""
    abrupt("export", run, "--step", 10, "--out", run.parent / "gpt2")
    abrupt("eval", run, "--out", run.parent / "data.safetensors")
    model = AutoModelForCausalLM.from_pretrained(run.parent / "gpt2", attn_implementation="eager").double()
    return model, load_file(run.parent / "data.safetensors")


def losses(logits, data):
    return torch.nn.functional.cross_entropy(logits.mT, data["targets"], reduction="none")


def test_curvature_agrees_with_a_dense_hessian(run, peer):
    model, data = peer
    trained = {name: value for name, value in model.named_parameters() if "h.0.mlp" not in name}
    slopes = torch.autograd.grad(
        losses(model(data["tokens"]).logits, data).mean(), list(trained.values()), create_graph=True
    )
    flat = torch.nn.utils.parameters_to_vector
    hessian = torch.stack(
        [
            flat([part.contiguous() for part in torch.autograd.grad(slope, list(trained.values()), retain_graph=True)])
            for slope in torch.cat([part.flatten() for part in slopes])
        ]
    )
    values = torch.linalg.eigvalsh(hessian).numpy()
    (row,) = rows(run, "analysis/curvature", step=10, scope="model")
    assert [row["bottom"], row["top"]] == pytest.approx([values[0], values[-1]], rel=1e-3)
    assert row["trace"] == pytest.approx(values.sum(), rel=1e-3, abs=4 * row["trace_se"])
    assert sum(row["share"] for row in rows(run, "analysis/curvature", step=10, scope="density")) == pytest.approx(1)


@pytest.mark.parametrize("rule", [{"type": "sgd", "momentum": 0.5}, {"type": "sgd", "momentum": 0.5, "nesterov": True}])
def test_pytorchs_steps_on_a_quadratic_diverge_at_the_edge(abrupt, tmp_path, rule):
    abrupt.train(tmp_path, SMALL | {"optimizer": rule | {"learning_rate": 0.01}, "train.steps": 1})
    abrupt("analyze", tmp_path, "curvature", "--steps", 1)
    (row,) = rows(tmp_path, "analysis/curvature", scope="model")
    point = torch.ones(2, requires_grad=True)
    optimizer = torch.optim.SGD([point], 0.01, 0.5, nesterov=rule.get("nesterov", False))
    for _ in range(300):
        point.grad = point.detach() * torch.tensor([0.98, 1.02]) * row["edge"]
        optimizer.step()
    assert abs(point[0]) < 1 < abs(point[1])


def test_adams_sharpness_is_that_of_the_preconditioned_hessian(abrupt, tmp_path):
    """With the readout's bias alone, the Hessian is the mean covariance of the softmax."""
    model = SMALL["model"] | {"tied_readout": False, "readout_bias": True}
    abrupt.train(tmp_path, SMALL | {"model": model, "train.freeze": ["!readout.bias"]})
    abrupt("analyze", tmp_path, "curvature", "--steps", 20)
    abrupt("eval", tmp_path, "--logits", "--out", tmp_path / "data.safetensors")
    odds = load_file(tmp_path / "data.safetensors")["logits"].double().softmax(-1).flatten(0, 1)
    state = load_file(tmp_path / "checkpoints/000000020/optimizer.safetensors")["readout.bias.mean_square"]
    scales = ((state / (1 - 0.999**20)).sqrt() + 1e-8).rsqrt()
    hessian = odds.mean(0).diag() - odds.T @ odds / len(odds)
    (row,) = rows(tmp_path, "analysis/curvature", scope="model")
    assert row["sharpness"] == pytest.approx(torch.linalg.eigvalsh(hessian * scales.outer(scales))[-1].item(), rel=1e-3)
    assert row["edge"] == pytest.approx(38 / 1e-2)


def test_the_logit_lens_reads_each_state_through_the_final_norm(run, peer):
    model, data = peer
    *states, normalized = model(data["tokens"], output_hidden_states=True).hidden_states
    expected = [
        losses(model.lm_head(state), data).mean().item() for state in [*map(model.transformer.ln_f, states), normalized]
    ]
    assert [row["loss"] for row in rows(run, "analysis/logit_lens", step=10)] == pytest.approx(expected, rel=1e-5)


def test_trajectories_cover_every_checkpoint_and_average_to_the_logged_loss(run):
    table = rows(run, "analysis/trajectories", scope="targets")
    assert [row["step"] for row in table] == list(range(0, 21, 2))
    for row in table[::5]:
        assert np.mean(row["losses"]) == pytest.approx(rows(run, "metrics", step=row["step"])[0]["loss"], rel=1e-5)
    assert len(table[-1]["drop_step"]) == len(table[-1]["clusters"]) == 37 * 6


def test_polca_on_a_complete_basis_accounts_for_the_whole_change_in_loss(abrupt, tmp_path):
    model = SMALL["model"] | {"tied_readout": False, "readout_bias": True}
    abrupt.train(
        tmp_path,
        SMALL
        | {"model": model, "train.freeze": ["!readout.bias"], "optimizer.type": "sgd", "optimizer.learning_rate": 0.3},
    )
    abrupt("analyze", tmp_path, "trajectories")
    first, *_, last = rows(tmp_path, "metrics")
    explained = sum(row["change"] for row in rows(tmp_path, "analysis/trajectories", step=20, scope="direction"))
    assert explained == pytest.approx(last["loss"] - first["loss"], rel=0.02)  # the trapezoid rule on 10 intervals


def test_connectivity_runs_from_one_fork_to_the_other(abrupt, run, tmp_path):
    abrupt("fork", run, "--step", 4, "--out", tmp_path / "fork", "--set", "data_seed=5")
    abrupt("analyze", tmp_path / "fork", "connectivity", "--with", run, "--steps", 20)
    path = rows(tmp_path / "fork", "analysis/connectivity", scope="path")
    ends = [rows(folder, "metrics", step=20)[0]["loss"] for folder in (tmp_path / "fork", run)]
    assert [path[0]["loss"], path[-1]["loss"]] == pytest.approx(ends, rel=1e-5)
    assert "connectivity" in abrupt("analyze", run, "probes", "--with", run, status=2).stderr


def test_measuring_while_training_changes_no_bit(abrupt, run, tmp_path):
    abrupt.train(tmp_path, SMALL | {"train.measure": ["signatures", "weight_norm", "gradient_noise", "curvature"]})
    last = "checkpoints/000000020/weights.safetensors"
    assert (tmp_path / last).read_bytes() == (run / last).read_bytes()
    (row,) = rows(tmp_path, "metrics", step=20)
    assert row["weight_norm"] == pytest.approx(
        torch.cat([value.flatten() for value in load_file(run / last).values()]).norm().item()
    )
    assert row["curvature_top"] == pytest.approx(
        rows(run, "analysis/curvature", step=20, scope="model")[0]["top"], rel=0.03
    )
    assert row["induction"] == pytest.approx(
        max(head["value"] for head in rows(run, "analysis/signatures", step=20, measure="induction"))
    )


def test_the_report_draws_every_figure(run, visit):
    page = unfold(visit(run / "report.html"))
    assert "cannot be drawn" not in page.inner_text("main")
    for name in [*SLOW, "signatures", "logit_lens"]:
        is_only_noise = "differs from 0 by more than its error" in page.inner_text(f"#{name}")
        assert page.locator(f"#{name} .js-plotly-plot").count() > 0 or is_only_noise, name
