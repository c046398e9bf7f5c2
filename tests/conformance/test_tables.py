"""The commands that read a user's tables, and the analyses that use their solvers."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from test_report import unfold

VALUES = np.random.default_rng(0).normal(size=(30, 3)).round(3)
CLEAN = "a,b,y\n" + "".join(",".join(map(str, row)) + "\n" for row in VALUES)


def saved(folder, text, name="table.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


def rows_of(run, name):
    return [json.loads(line) for line in (run / "analysis" / f"{name}.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        "".join(f"{number or ''},{line},\n" for number, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_with_no_attack_any_saving_of_a_table_gives_least_squares(abrupt, tmp_path, text):
    fit = abrupt.json("regress", saved(tmp_path, text), "--target", "y", "--attack", "l2", "--radius", 0)
    expected = np.linalg.lstsq(np.c_[VALUES[:, :2], np.ones(30)], VALUES[:, 2])[0]
    assert list(fit["weights"]) == ["a", "b"]
    assert [*fit["weights"].values(), fit["intercept"]] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "1,,3\n", "line 32: the column b has a missing value"),
        (CLEAN.replace("y\n", "y\nNA,NA,NA\n"), "line 2: the column a has a missing value"),
        (CLEAN + "1,red,3\n", 'the column b holds the text "red"'),
        (CLEAN.replace("a,b", "b,b"), "two columns named b"),
        (CLEAN.replace(",y", ",yy"), "has no column y"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(abrupt, tmp_path, text, cause):
    assert cause in abrupt("regress", saved(tmp_path, text), "--target", "y", "--radius", 1, status=2).stderr


def test_text_can_be_ignored_and_a_constant_column_is_named(abrupt, tmp_path):
    file = saved(tmp_path, CLEAN.replace("\n", ",red,7\n").replace("red,7", "colour,seven", 1))
    done = abrupt("regress", file, "--target", "y", "--radius", 0.01, "--ignore", "colour", "--trade-off", "--json")
    assert "seven is constant" in done.stderr
    assert [fit["weights"]["seven"] for fit in json.loads(done.stdout)["trade_off"]] == [0] * 11


def test_a_spreadsheets_thousands_and_truth_values_are_numbers(abrupt, tmp_path):
    file = saved(tmp_path, 'a,b,y\n950,TRUE,951\n"1,200",FALSE,1200\n"2,400",TRUE,2401\n800,FALSE,800\n')
    fit = abrupt.json("regress", file, "--target", "y", "--radius", 0, "--decimal", "point")
    assert fit["weights"] == pytest.approx({"a": 1, "b": 1})


def test_a_column_to_ignore_must_be_there(abrupt, tmp_path):
    file = saved(tmp_path, CLEAN)
    assert "no column B" in abrupt("regress", file, "--target", "y", "--radius", 0, "--ignore", "B", status=2).stderr


def test_transport_pairs_columns_by_name(abrupt, tmp_path):
    moved = "y,a,b\n" + "".join(f"{y},{a + 0.003},{b + 0.004}\n" for a, b, y in VALUES[::-1])
    files = saved(tmp_path, CLEAN), saved(tmp_path, moved, "moved.csv")
    found = abrupt.json("transport", *files, "--method", "bottleneck", "--out", tmp_path / "plan")
    assert found["cost"] == pytest.approx(0.005)
    assert load_file(tmp_path / "plan")["targets"].tolist() == list(range(29, -1, -1))
    independent = cdist(VALUES, VALUES + [0.003, 0.004, 0], "sqeuclidean").mean()
    assert abrupt.json("transport", *files, "--method", "low_rank", "--rank", 1)["cost"] == pytest.approx(independent)


def states(abrupt, run, step, file, *changes):
    abrupt("eval", run, "--step", step, "--record", "blocks.1.hook_resid_pre", "--out", file, *changes)
    return load_file(file)


def test_the_distance_between_checkpoints_is_scipys(abrupt, tmp_path):
    run = abrupt.train(tmp_path / "run", {"train.steps": 10, "train.eval_size": 20})
    abrupt("analyze", run, "transport")
    x, y = (
        states(abrupt, run, step, tmp_path / "seen")["blocks.1.hook_resid_pre"].reshape(300, -1) for step in (0, 10)
    )
    costs = cdist(x, y, "sqeuclidean") / ((x.var(0).sum() + y.var(0).sum()) / 2)
    (row,) = [row for row in rows_of(run, "transport") if row["layer"] == 1]
    assert row["paired"] ** 2 == pytest.approx(costs.diagonal().mean(), rel=1e-4)
    assert row["wasserstein"] ** 2 == pytest.approx(costs[linear_sum_assignment(costs)].mean(), rel=1e-4)


def test_a_probes_radius_is_where_a_real_attack_takes_half_of_its_r2(abrupt, tmp_path):
    run = abrupt.train(tmp_path / "run")
    abrupt("analyze", run, "probes", "--steps", 20)
    (row,) = [
        row for row in rows_of(run, "probes") if (row["layer"], row["target"], row["control"]) == (1, "entry", False)
    ]
    seen = states(abrupt, run, 20, tmp_path / "seen", "--set", "train.eval_size=2304")
    (x_test, x), (y_test, y) = (
        np.split(values.astype(float), [256 * 15])
        for values in (seen["blocks.1.hook_resid_pre"].reshape(2304 * 15, -1), seen["targets"].ravel())
    )
    covariance, cross = np.cov(x.T, bias=True), (x - x.mean(0)).T @ y / len(y)
    weights = np.linalg.solve(covariance + 1e-6 * covariance.diagonal().mean() * np.eye(len(cross)), cross)
    residuals = (x_test - x.mean(0)) @ weights + y.mean() - y_test
    attack = (
        row["radius"] * np.sqrt(covariance.trace()) * np.outer(np.sign(residuals), weights / np.linalg.norm(weights))
    )
    attacked = 1 - np.mean((residuals + attack @ weights) ** 2) / np.mean((y_test - y.mean()) ** 2)
    assert attacked == pytest.approx(row["r2"] / 2, rel=1e-3)
    assert row["robust_radius"] > row["radius"] > 0


def test_a_row_of_the_quantization_analysis_is_what_quantize_gives(abrupt, tmp_path, visit):
    run = abrupt.train(tmp_path / "run")
    abrupt("analyze", run, "quantization", "--steps", 10)
    (row,) = [row for row in rows_of(run, "quantization") if (row["method"], row["bits"]) == ("correction", 4)]
    made = abrupt.json("quantize", run, "--step", 10, "--out", tmp_path / "small")
    assert (made["loss"], made["loss"] - made["unquantized/loss"]) == pytest.approx((row["loss"], row["excess"]))
    assert made["unquantized/loss"] == abrupt.json("eval", run, "--step", 10)["loss"]
    assert unfold(visit(run / "report.html")).locator("#quantization .js-plotly-plot").count() == 2
    abrupt("report", tmp_path / "small")
    visit(tmp_path / "small" / "report.html")
