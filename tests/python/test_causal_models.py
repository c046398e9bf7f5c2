"""The generators, and the trained models that ship, through abrupt.causal."""

import json
from pathlib import Path

import abrupt
import numpy as np
import pandas as pd
import pytest
import torch
from abrupt import causal
from scipy import stats

MODELS = Path(__file__).resolve().parents[2] / "models"


def parents_of(made, name):
    return [cause for cause, effect in made.edges if effect == name]


def linear_fit(made, name, target):
    inputs = np.column_stack([*(made.table[cause] for cause in parents_of(made, name)), np.ones(len(target))])
    weights = np.linalg.lstsq(inputs, target)[0]
    return weights, target - inputs @ weights


@pytest.mark.parametrize(("wide", "low", "high"), [(False, 1, 3), (True, 0.5, 4)])
def test_linear_models_have_the_stated_weights_biases_and_noise(wide, low, high):
    weights, biases = [], []
    for seed in range(20):
        made = causal.generate(2000, variables=6, mechanisms="linear", out_of_distribution=wide, seed=seed)
        deviations = np.array([noise.std() for noise in made.noise.values()])
        assert deviations.min() > 0.2 * 0.9 and deviations.max() < min(2 * 1.1, 1.15 * deviations.min())
        for name, column in made.table.items():
            fitted, rest = linear_fit(made, name, column - made.noise[name])
            assert np.abs(rest).max() < 1e-8
            weights += list(fitted[:-1])
            biases.append(fitted[-1])
    assert low < np.abs(weights).min() < low + 0.2 and high - 0.2 < np.abs(weights).max() < high
    assert 0.35 < np.mean(np.array(weights) > 0) < 0.65 and 2.7 < np.abs(biases).max() < 3


def test_fourier_mechanisms_have_the_variance_and_the_length_scale_of_their_process():
    """For a draw of a Gaussian process, E (f(a) − f(b))² = 2 o² (1 − exp(−(a − b)² / 2 l²))."""
    squares, generator = [], np.random.default_rng(0)
    for seed in range(1500):
        made = causal.generate(1, variables=2, mechanisms="fourier", graphs="scale_free", seed=seed)
        (cause, effect), options = made.edges[0], {"variables": 2, "mechanisms": "fourier", "graphs": "scale_free"}
        first, second = (causal.generate(1, **options, seed=seed, do={cause: x}).table[effect] for x in (0, 8))
        squares.append((first - second) ** 2)
    heights, lengths = generator.uniform(10, 20, 100_000), generator.uniform(7, 10, 100_000)
    expected = np.mean(2 * heights**2 * (1 - np.exp(-(8**2) / (2 * lengths**2))))
    assert np.mean(squares) == pytest.approx(expected, abs=4 * np.std(squares) / np.sqrt(len(squares)))


def test_graphs_follow_their_order_and_have_one_to_three_edges_a_variable():
    counts, hubs = {"erdos_renyi": [], "scale_free": []}, {"erdos_renyi": [], "scale_free": []}
    for kind in counts:
        for seed in range(60):
            made = causal.generate(1, variables=40, mechanisms="linear", graphs=kind, seed=seed)
            assert all(made.order.index(cause) < made.order.index(effect) for cause, effect in made.edges)
            counts[kind].append(len(made.edges))
            hubs[kind].append(np.unique(made.edges, return_counts=True)[1].max())
    assert set(counts["scale_free"]) == {39, 2 * 39 - 1, 3 * 39 - 3}
    assert np.mean(counts["erdos_renyi"]) == pytest.approx(2 * 40, abs=4 * np.std(counts["erdos_renyi"]) / 60**0.5)
    assert np.mean(hubs["scale_free"]) > 1.25 * np.mean(hubs["erdos_renyi"])


@pytest.mark.parametrize("folder", ["causal_order", "cond_fip"])
def test_a_shipped_model_was_made_by_its_shipped_config(folder):
    stored = json.loads((MODELS / folder / "config.json").read_text())
    config = abrupt.load_config(f"configs/cpu/{folder}.json")
    assert all(stored[key] == config[key] for key in ("seed", "task", "model", "optimizer", "train"))


def test_several_targets_a_position_need_as_many_outputs():
    batch = abrupt.Batch(targets=torch.zeros(3, 3, 3))
    assert batch.score(torch.full((3, 3, 3), 2.0))["loss"] == 4
    with pytest.raises(abrupt.InputError, match="the outputs are"):
        batch.score(torch.zeros(3, 3, 1))  # which would broadcast


def forward_share(order, made):
    return np.mean([order.index(cause) < order.index(effect) for cause, effect in made.edges])


def test_the_order_model_beats_chance_on_unseen_models_whatever_their_units():
    shares = []
    for seed in range(30):
        made = causal.generate(256, variables=8, seed=seed)
        order = causal.find_order(made.table)
        shares.append(forward_share(order, made))
    assert np.mean(shares) > 0.5 + 3 * np.std(shares) / np.sqrt(len(shares))
    assert causal.find_order({name: (column - 5) / column.std() for name, column in made.table.items()}) == order


def test_the_order_model_directs_mechanisms_of_a_kind_that_it_never_trained_on():
    generator, right = np.random.default_rng(0), []
    for _ in range(20):
        rain, sun, first, second = generator.normal(size=(4, 1000))
        growth = rain * sun + rain + 0.5 * first
        table = {"price": np.exp(-growth / 3) + 0.3 * second, "sun": sun, "growth": growth, "rain": rain}
        rank = {name: place for place, name in enumerate(causal.find_order(table))}
        right += [rank["rain"] < rank["growth"], rank["sun"] < rank["growth"], rank["growth"] < rank["price"]]
    assert np.mean(right) > 0.85


def test_the_order_model_takes_copied_binary_and_nearly_constant_columns():
    cause = np.random.default_rng(0).normal(size=3000)
    table = {"cause": cause, "copy": 2 * cause, "sign": cause > 0, "rare": np.arange(3000) == 7}
    table |= {"effect": cause**2 + np.random.default_rng(1).normal(size=3000)}
    order = causal.find_order({name: column.astype(float) for name, column in table.items()})
    assert order.index("effect") > min(order.index("cause"), order.index("copy"))


def test_varied_noise_has_a_mean_of_zero_and_four_shapes():
    shapes = [stats.norm(), stats.uniform(-(3**0.5), 12**0.5), stats.expon(-1), stats.logistic(0, 3**0.5 / np.pi)]
    seen = set()
    for seed in range(20):
        for noise in causal.generate(20_000, variables=3, mechanisms="varied", seed=seed).noise.values():
            assert abs(noise.mean()) < 5 * noise.std() / 20_000**0.5 and 0.19 < noise.std() < 2.1
            seen.add(np.argmin([stats.kstest(noise / noise.std(), shape.cdf).statistic for shape in shapes]))
    assert seen == {0, 1, 2, 3}


def test_cond_fip_fits_a_long_linear_table_as_least_squares_does():
    made = causal.generate(3000, variables=6, mechanisms="linear", seed=0)
    noise = causal.infer(made.table, made.edges, method="cond_fip").noise()
    for name, column in made.table.items():
        residuals = linear_fit(made, name, column)[1]
        assert np.sqrt(np.mean((noise[name] - residuals) ** 2)) < 0.1 * residuals.std()


def test_cond_fip_finds_the_noise_of_fourier_models_better_than_a_linear_fit():
    ours, linear = [], []
    for seed in range(12):
        made = causal.generate(300, mechanisms="fourier", seed=seed)
        noise = causal.infer(made.table, made.edges, method="cond_fip").noise()
        for name, column in made.table.items():
            ours.append(np.mean((noise[name] - made.noise[name]) ** 2) / column.var())
            linear.append(np.mean((linear_fit(made, name, column)[1] - made.noise[name]) ** 2) / column.var())
    assert np.mean(ours) < np.mean(linear)


def test_a_data_frame_goes_in_and_comes_out_under_its_own_names(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)).cumsum(1))
    run = causal.fit(frame, tmp_path / "run", order=frame.columns, overrides={"train.steps": 5}, progress=False)
    mechanisms = causal.load(run)
    instead = pd.DataFrame(mechanisms.counterfactual(frame.assign(note="text"), {"1": 0.5}))
    assert list(instead) == ["0", "1", "2"]
    assert (instead["0"] == frame[0]).all() and (instead["1"] == 0.5).all() and (instead["2"] != frame[2]).all()
    assert (np.triu(mechanisms.strengths()) == 0).all()
    assert pd.DataFrame(mechanisms.sample(5, seed=1)).equals(pd.DataFrame(mechanisms.sample(9, seed=1))[:5])

    frame.iloc[4, 2] = None
    with pytest.raises(abrupt.InputError, match="the column 2 has a missing or infinite value in row 4"):
        causal.fit(frame, tmp_path / "gaps")
    with pytest.raises(abrupt.InputError, match="must be a run of the model order_model"):
        causal.find_order(frame.dropna(), run)
