"""Times curvature against curvlinops and PyHessian, and the learning coefficient against devinterp.

The model is the demo's. It needs `pip install curvlinops-for-pytorch pyhessian devinterp`.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import Any

import abrupt
import numpy as np
import pyhessian
import torch
from curvlinops import HessianLinearOperator
from devinterp.optim.sgmcmc import SGMCMC
from devinterp.slt.sampler import sample_single_chain
from peer import Bert, block, normalize
from safetensors.torch import load_file
from scipy.sparse.linalg import eigsh
from torch import Tensor, nn
from train_step import QUICK_CONFIG
from turns import compare

STEP, EXAMPLES, BATCH, CHAINS, DRAWS = 300, 128, 32, 4, 200
STEP_SIZE, NBETA, LOCALIZATION = 1e-4, 30, 100


class Module(nn.Module):
    """peer.py's BERT as a module, which the peers copy and call with other weights."""

    def __init__(self, bert: Bert) -> None:
        super().__init__()
        self.heads, self.weights = bert.heads, nn.ParameterList(bert.parameters())

    def forward(self, tokens: Tensor) -> Tensor:
        table, positions, *rest = self.weights
        norm, readout, *parts = zip(rest[::2], rest[1::2], strict=True)
        state = normalize(nn.functional.embedding(tokens, table) + positions, norm)
        for first in range(0, len(parts), 6):
            state = block(state, parts[first : first + 6], self.heads, False)
        return nn.functional.linear(state, *readout).squeeze(-1)


def compare_curvature(module: Module, tokens: Tensor, targets: Tensor, rounds: int) -> None:
    criterion, data = nn.MSELoss(), (tokens, targets)

    def arpack(tolerance: float) -> Any:
        operator = HessianLinearOperator(
            module, criterion, list(module.parameters()), [data], check_deterministic=False
        )
        start = np.random.default_rng(0).normal(size=operator.shape[0])
        return np.sort(eigsh(operator.to_scipy(), 2, which="BE", v0=start, tol=tolerance, return_eigenvectors=False))

    def ours(*ends: str) -> Any:
        options: dict[str, Any] = {"bottom": "bottom" in ends, "trace_probes": 0, "density_probes": 0}
        found = abrupt.curvature(lambda: criterion(module(tokens), targets), module.parameters(), **options)
        return np.array([found[end] for end in ends])

    truth = arpack(1e-5)
    loosest = next(
        tolerance for tolerance in (0.3, 0.1, 0.03, 0.01, 1e-3) if np.allclose(arpack(tolerance), truth, 1e-3)
    )
    methods: dict[str, Callable[[], object]] = {
        "abrupt, both ends": lambda: f"{np.abs(ours('bottom', 'top') / truth - 1).max():.0e}",
        f"curvlinops with ARPACK at tol={loosest}, both ends": lambda: (
            f"{np.abs(arpack(loosest) / truth - 1).max():.0e}"
        ),
    }
    compare("curvature, relative error", methods, rounds)
    methods = {
        "abrupt, the top alone": lambda: f"{abs(ours('top')[0] / truth[1] - 1):.0e}",
        "PyHessian, the top alone": lambda: (
            f"{abs(pyhessian.hessian(module, criterion, data, cuda=False).eigenvalues()[0][0] / truth[1] - 1):.0e}"
        ),
    }
    compare("curvature, relative error", methods, rounds)


def compare_sgld(model: abrupt.Model, module: Module, tokens: Tensor, targets: Tensor, rounds: int) -> None:
    def loss_on(forward: Callable[[Tensor], Tensor], chosen: Tensor) -> Tensor:
        return nn.functional.mse_loss(forward(tokens[chosen]).flatten(1), targets[chosen])

    def ours(forward: Callable[[Tensor], Tensor], parameters: list[Tensor]) -> str:
        batches = torch.split(torch.arange(len(tokens)), BATCH)
        found = abrupt.learning_coefficient(
            lambda draw: loss_on(forward, batches[draw % len(batches)]),
            parameters,
            step_size=STEP_SIZE,
            nbeta=NBETA,
            localization=LOCALIZATION,
            chains=CHAINS,
            draws=DRAWS,
        )
        return f"{found['learning_coefficient']:.2f} ± {found['learning_coefficient_se']:.2f}"

    def theirs() -> str:
        losses: list[float] = []
        for chain in range(CHAINS):
            sample_single_chain(
                module,
                [{"input_ids": index} for index in range(len(tokens))],
                lambda moved, data: (loss_on(moved, data["input_ids"]), {}),
                dict.fromkeys(dict(module.named_parameters())),
                num_draws=DRAWS // 2,
                num_burnin_steps=DRAWS // 2,
                sampling_method=SGMCMC.sgld,
                sampling_method_kwargs={"lr": STEP_SIZE, "nbeta": NBETA, "localization": LOCALIZATION},
                seed=chain,
                callbacks=[lambda loss, **_: losses.append(loss.item())],
                batch_size=BATCH,
            )
        return f"{NBETA * (mean(losses) - loss_on(module, torch.arange(len(tokens))).item()):.2f}"

    methods: dict[str, Callable[[], object]] = {
        "abrupt, on its own model": lambda: ours(model, [weight.requires_grad_() for weight in model.weights.values()]),
        "abrupt, on the PyTorch module": lambda: ours(module, list(module.parameters())),
        "devinterp": theirs,
    }
    compare("learning coefficient", methods, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="how many turns each side takes")
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        changes = {"device": "cpu", "train.steps": STEP, "train.schedule.decay": "none", "train.eval_size": 640}
        run = abrupt.train(QUICK_CONFIG, folder / "run", overrides=changes, progress=False)
        abrupt.export_hugging_face(run, folder / "export")
        abrupt.evaluate(run, out=folder / "data.safetensors")
        data = load_file(folder / "data.safetensors")
        module = Module(Bert(load_file(folder / "export/model.safetensors"), run.config["model"], False))
        compare_curvature(module, data["tokens"][:EXAMPLES], data["targets"][:EXAMPLES], rounds)
        compare_sgld(run.model_at(STEP), module, data["tokens"], data["targets"], rounds)


if __name__ == "__main__":
    main()
