"""Batches and first weights are what the manual says, drawn here with NumPy. Stored runs depend on this."""

from itertools import product

import numpy as np
import pytest
import torch
from conftest import philox
from safetensors.numpy import load_file


def uniforms(seed, stream, step, example, count):
    return ((philox(seed, stream, step, example).random_raw(count) >> 12) + 0.5) / 2**52


def normals(draws):
    return np.sqrt(-2 * np.log(draws[::2])) * np.cos(2 * np.pi * draws[1::2])


FACTORS = {
    "uniform": (16, lambda draws: 2 * draws - 1),
    "normal": (32, normals),
    "laplace": (16, lambda draws: -np.sign(2 * draws - 1) * np.log1p(-np.abs(2 * draws - 1))),
}


def assert_matrices(stored, seed, stream, step, distribution):
    count, transform = FACTORS[distribution]
    for example, (tokens, targets) in enumerate(zip(stored["tokens"], stored["targets"], strict=True)):
        draws = uniforms(seed, stream, step, example, count + 15)
        factors = transform(draws[:count]).reshape(8, 2)
        hundredths = np.clip(np.rint(100 * factors[:3] @ factors[3:].T), -1000, 1000).ravel()
        np.testing.assert_array_equal(targets, (hundredths / 100).astype(np.float32))
        np.testing.assert_array_equal(tokens, np.where(draws[count:] < 0.3, 0, 1001 + hundredths))


@pytest.mark.parametrize("distribution", FACTORS)
def test_training_and_held_out_data_have_their_own_seeds(abrupt, tmp_path, distribution):
    changes = {"seed": 1, "data_seed": 2**63 + 5, "task.seed": 3, "task.factors.distribution": distribution}
    run = abrupt.train(tmp_path / "run", changes)
    abrupt("batch", run, "--step", 17, "--out", tmp_path / "batch")
    abrupt("eval", run, "--out", tmp_path / "held_out")
    assert_matrices(load_file(tmp_path / "batch"), 2**63 + 5, "batch", 17, distribution)
    assert_matrices(load_file(tmp_path / "held_out"), 3, "split/held_out", 0, distribution)


def test_first_weights_are_drawn_by_name_and_row(abrupt, tmp_path):
    changes = {"init_seed": 9, "model.init_std": {"mlp": 0.5, "attention": 0.3, "readout": 0.1}, "train.steps": 0}
    weights = load_file(abrupt.train(tmp_path / "run", changes) / "checkpoints" / "000000000" / "weights.safetensors")
    deviations = {"blocks.1.mlp.output": 0.5, "blocks.0.attn.key": 0.3, "readout": 0.1, "pos_embed": 0.02}
    for name, deviation in deviations.items():
        for row, values in enumerate(weights[f"{name}.weight"]):
            expected = deviation * normals(uniforms(9, f"weights/{name}.weight", 0, row, 2 * len(values)))
            np.testing.assert_allclose(values, expected, rtol=2**-23)
    assert (weights["embed_norm.weight"] == 1).all()
    assert not weights["blocks.0.mlp.input.bias"].any()


class Draws:
    """One stream, a few numbers at a time."""

    def __init__(self, seed, stream):
        self.bits = philox(seed, stream, 0, 0)

    def below(self, count):
        return int(self.bits.random_raw()) * int(count) >> 64

    def uniform(self, low, high, *shape):
        return low + (high - low) * ((self.bits.random_raw(shape) >> 12) + 0.5) / 2**52

    def normal(self, *shape):
        return normals(self.uniform(0, 1, 2 * np.prod(shape))).reshape(shape)


def causal_links(draws, count):
    """Between places in the causal order."""
    each = 1 + draws.below(3)
    if draws.below(2) == 0:
        pairs = [(earlier, later) for later in range(count) for earlier in range(later)]
        return [pair for pair in pairs if draws.uniform(0, 1, 1)[0] < min(0.99, 2 * each / (count - 1))]
    links = []
    for node in range(1, count):
        appeal = np.array([1 + sum(old in link for link in links) for old in range(node)])
        for _ in range(min(each, node)):
            chosen = np.searchsorted(appeal.cumsum(), draws.below(appeal.sum()), "right")
            appeal[chosen] = 0
            links.append((chosen, node))
    return [(count - 1 - later, count - 1 - earlier) for earlier, later in links] if draws.below(2) else links


def normal_cdf(values):
    return torch.special.ndtr(torch.from_numpy(values)).numpy()  # a GPU machine need not have SciPy


NOISE_SHAPES = [  # normal, uniform, exponential and logistic, each by its quantile function
    lambda normal: normal,
    lambda normal: 12**0.5 * normal_cdf(normal) - 3**0.5,
    lambda normal: -np.log(normal_cdf(normal)) - 1,
    lambda normal: 3**0.5 / np.pi * np.log(normal_cdf(normal) / normal_cdf(-normal)),
]


@pytest.mark.parametrize(("mechanisms", "seed"), [*product(["mixed"], range(8)), *product(["varied"], range(16))])
def test_a_causal_table_is_drawn_from_the_seed(abrupt, tmp_path, mechanisms, seed):
    draws, count, rows = Draws(seed, "causal model"), 9, 5
    is_linear, order = draws.below(2) == 0, list(range(count))
    for last in range(count - 1, 0, -1):
        other = draws.below(last + 1)
        order[last], order[other] = order[other], order[last]
    parents = np.zeros((count, count))
    for earlier, later in causal_links(draws, count):
        parents[order[later], order[earlier]] = 1
    rough, shapes = None, [0] * count
    if mechanisms == "varied":
        kind = draws.below(7)
        is_linear, rough = kind == 0, {4: np.cos, 5: np.tanh, 6: np.abs}.get(kind)
        if draws.below(3) == 0:
            shapes = [draws.below(4) for _ in range(count)]
    biases, deviations = draws.uniform(-3, 3, count), draws.uniform(0.2, 2, 1 if is_linear else count)
    if is_linear:
        weights = parents * draws.uniform(1, 3, count, count) * np.sign(draws.uniform(-1, 1, count, count))
    else:
        frequencies, amplitudes, phases = draws.normal(100, count), draws.normal(100), draws.uniform(0, 2 * np.pi, 100)
        if rough:
            lengths, heights = draws.uniform(1, 5, count) * parents.sum(1).clip(1) ** 0.5, draws.uniform(2, 8, count)
        else:
            lengths, heights = draws.uniform(7, 10, count), draws.uniform(10, 20, count)
    noise = [NOISE_SHAPES[shape](normal) for shape, normal in zip(shapes, draws.normal(rows, count).T, strict=True)]
    table = biases + deviations * np.transpose(noise)
    for j in order:
        if is_linear:
            table[:, j] += table @ weights[j]
        else:
            angles = table * parents[j] @ frequencies.T / lengths[j] + phases
            table[:, j] += heights[j] * 0.02**0.5 * (rough(angles - np.pi) if rough else np.cos(angles)) @ amplitudes

    sizes = ["--variables", count, "--count", rows]
    abrupt("causal", "generate", *sizes, "--mechanisms", mechanisms, "--seed", seed, "--out", tmp_path / "table.csv")
    np.testing.assert_allclose(np.loadtxt(tmp_path / "table.csv", delimiter=",", skiprows=1), table, rtol=1e-9)
