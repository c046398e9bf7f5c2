"""The four tasks with a known transition: their data against NumPy, their floors against their strategies."""

import json

import numpy as np
import pytest
from conftest import ROOT
from safetensors.numpy import load_file


def held_out(abrupt, folder, task, size=2000):
    changes = ["--set=train.steps=0", f"--set=train.eval_size={size}"]
    abrupt("train", ROOT / f"configs/cpu/{task}.json", "--out", folder, *changes)
    abrupt("eval", folder, "--out", folder / "data.safetensors")
    floors = json.loads((folder / "run.json").read_text())["floors"]
    named = {floor["name"]: floor["value"] for floor in floors if floor["metric"] == "loss"}
    return json.loads((folder / "config.json").read_text())["task"], load_file(folder / "data.safetensors"), named


def test_counting_in_context_scores_the_floors_on_chains_that_numpy_draws_and_on_ours(abrupt, tmp_path):
    task, data, floors = held_out(abrupt, tmp_path, "markov_chain")
    states, alpha, generator = task["states"], task["concentration"], np.random.default_rng(0)
    rows, each = generator.dirichlet([alpha] * states, (2000, states)).cumsum(2), np.arange(2000)
    drawn = [generator.integers(states, size=2000)]
    for _ in range(task["length"]):
        drawn.append((rows[each, drawn[-1], :-1] < generator.random((2000, 1))).sum(1))
    for chains in (np.array(drawn), np.vstack([data["tokens"].T, data["targets"][:, -1]])):
        pairs, singles = np.full((2000, states, states), alpha), np.ones((2000, states))
        losses = {"unigrams": 0, "bigrams": 0}
        for token, following in zip(chains, chains[1:], strict=False):
            singles[each, token] += 1
            losses["unigrams"] -= np.log(singles[each, following] / singles.sum(1)) / task["length"]
            losses["bigrams"] -= np.log(pairs[each, token, following] / pairs[each, token].sum(1)) / task["length"]
            pairs[each, token, following] += 1
        for name, loss in losses.items():  # the floor is itself a mean of 1,000 sequences
            assert floors[name] == pytest.approx(loss.mean(), abs=4 * loss.std() * (1 / 2000 + 1 / 1000) ** 0.5)


def test_modular_addition_splits_all_pairs_and_sums_them(abrupt, tmp_path):
    task, data, _ = held_out(abrupt, tmp_path, "modular_addition")
    abrupt("eval", tmp_path, "--split", "train", "--out", tmp_path / "train.safetensors")
    train, modulus = load_file(tmp_path / "train.safetensors"), task["modulus"]
    tokens, targets = (np.vstack([data[key], train[key]]) for key in ("tokens", "targets"))
    assert len(train["tokens"]) == int(task["train_fraction"] * modulus**2 + 0.5)
    assert len(np.unique(tokens, axis=0)) == len(tokens) == modulus**2
    assert (targets[:, 2] == (tokens[:, 0] + tokens[:, 1]) % modulus).all()


def test_the_parity_is_that_of_one_set_of_relevant_bits(abrupt, tmp_path):
    task, data, _ = held_out(abrupt, tmp_path, "sparse_parity")
    bits = data["tokens"][:, :-1] - 2 * np.arange(task["bits"])
    signs, parity = 1 - 2 * bits, 1 - 2 * data["targets"][:, -1]
    agreement = np.einsum("n,ni,nj,nk->ijk", parity, signs, signs, signs, optimize=True) / len(bits)
    assert np.isin(bits, [0, 1]).all()
    assert (agreement == 1).sum() == 6  # the orders of three places


def test_least_squares_scores_its_floor(abrupt, tmp_path):
    task, data, floors = held_out(abrupt, tmp_path, "linear_regression")
    x, y = data["features"][:, ::2, :-1].astype(float), data["targets"][:, ::2]
    assert (data["features"][:, 1::2, -1] == y[:, :-1]).all()
    answers = [np.zeros(len(x))]
    answers += [
        (x[:, seen, None] @ np.linalg.pinv(x[:, :seen]) @ y[:, :seen, None]).ravel()
        for seen in range(1, task["points"])
    ]
    for name, errors in {"least squares": np.transpose(answers) - y, "predict zero": y}.items():
        losses = (errors**2).mean(1)
        assert floors[name] == pytest.approx(losses.mean(), abs=4 * losses.std() / len(x) ** 0.5)


@pytest.mark.parametrize("task", ["markov_chain", "modular_addition", "sparse_parity", "linear_regression"])
def test_the_shipped_config_drops(abrupt, tmp_path, task):
    changes = ["--set=threads=1", '--set=train.measure=["signatures"]']
    abrupt("train", ROOT / f"configs/cpu/{task}.json", "--out", tmp_path, *changes)
    drop = json.loads((tmp_path / "summary.json").read_text())["drops"][0]
    if task == "markov_chain":
        rows = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
        before = [row["induction"] for row in rows if row["step"] <= drop["start"]]
        assert min(row["induction"] for row in rows if row["step"] >= drop["end"]) > max(before)
