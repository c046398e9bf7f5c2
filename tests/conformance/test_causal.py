"""`abrupt causal`, on a linear model whose answers are known in closed form."""

import csv
import json
import shutil

import numpy as np
import pytest
from conftest import HOSTILE, TINY
from test_report import unfold
from test_resume import rows

# Far from standardised, in another order than the causal one, and with a name that CSV must quote.
NAMES = ["harvest, t", "rain", "price", "soil"]
EDGES = [["harvest, t", "price"], ["rain", "harvest, t"], ["rain", "soil"], ["soil", "harvest, t"]]
WEIGHTS = np.array([[0, 0.02, 0, 40], [0, 0, 0, 0], [-3, 0, 0, 0], [0, 0.0008, 0, 0]])  # [effect, cause]
BIASES, DEVIATIONS = np.array([5, 800, 1e6, 0.1]), np.array([2, 100, 12, 0.07])
PLAIN = ["harvest", *NAMES[1:]]
ORDER = "rain,soil,harvest,price"
BRIEF = ["--set=train.steps=10", "--set=train.checkpoint_every=5", "--set=threads=1", f"--set=device={TINY['device']}"]
SMALL_ORDER_MODEL = {"type": "order_model", "width": 8, "layers": 1, "heads": 1, "head_width": 4, "mlp_width": 8}


def solve(noise, held=None):
    weights, rest = WEIGHTS.copy(), BIASES + noise
    for place, value in (held or {}).items():
        weights[place], rest[:, place] = 0, value
    return rest @ np.linalg.inv(np.eye(4) - weights).T


NOISE = np.random.default_rng(0).normal(size=(4000, 4)) * DEVIATIONS
TABLE = solve(NOISE)


def write(file, names, values):
    with file.open("w", newline="") as text:
        csv.writer(text).writerows([names, *np.asarray(values, object).tolist()])
    return file


def read(file):
    with file.open(newline="") as text:
        names, *values = csv.reader(text)
    return names, np.array(values, float)


def error_of(values, expected):
    """The largest root mean square error of a column, in its deviations."""
    return (np.sqrt(np.square(values - expected).mean(0)) / TABLE.std(0)).max()


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write(tmp_path_factory.mktemp("table") / "table.csv", PLAIN, TABLE)


@pytest.fixture(scope="module")
def fit(abrupt, tmp_path_factory):
    """Its folder has been moved, and its table deleted."""
    folder = tmp_path_factory.mktemp("fit")
    table, truth = write(folder / "table.csv", PLAIN, TABLE), folder / "truth.json"
    truth.write_text(json.dumps(EDGES).replace(", t", ""))
    abrupt("causal", "fit", table, "--out", folder / "first", "--order", ORDER, "--true-graph", truth, *BRIEF[2:])
    table.unlink()
    return (folder / "first").rename(folder / "moved")


def test_the_graph_is_the_true_one_with_the_weights_of_least_squares_as_strengths(abrupt, fit):
    graph = abrupt.json("causal", "graph", fit)
    assert graph["edges"] == [[name.removesuffix(", t") for name in edge] for edge in EDGES]
    standard = dict(zip(PLAIN, ((TABLE - TABLE.mean(0)) / TABLE.std(0)).T, strict=True))
    for (cause, effect), strength in zip(graph["edges"], graph["strengths"], strict=True):
        parents = [parent for parent, child in graph["edges"] if child == effect]
        weights = np.linalg.lstsq(np.column_stack([standard[name] for name in parents]), standard[effect])[0]
        assert strength == pytest.approx(abs(weights[parents.index(cause)]), abs=0.02)


def test_the_analysis_follows_each_edge_to_that_graph(abrupt, fit):
    table = [json.loads(line) for line in (fit / "analysis/graph.jsonl").read_text().splitlines()]
    scores = [row for row in table if row["scope"] == "graph"]
    assert [row["step"] for row in scores] == sorted(int(step.name) for step in (fit / "checkpoints").iterdir())
    assert scores[0]["f1"] < 1 == scores[-1]["recall"] == scores[-1]["precision"]
    for cause, effect in abrupt.json("causal", "graph", fit)["edges"]:
        edge = [row for row in table if (row.get("cause"), row.get("effect")) == (cause, effect)]
        absent = [row["step"] for row in edge if row["strength"] < edge[-1]["strength"] / 2]
        assert edge[-1]["appears"] == min(row["step"] for row in edge if row["step"] > max(absent, default=-1))


def test_counterfactuals_approach_the_closed_form_as_the_fit_goes_on(abrupt, fit, tmp_path):
    facts = write(tmp_path / "facts.csv", ["field", *PLAIN[::-1]], [["north", *row[::-1]] for row in TABLE[:500]])
    errors = []
    for step in (["--step", 0], []):
        abrupt("causal", "counterfactual", fit, facts, "--do", "soil=0.8", "--out", tmp_path / "out.csv", *step)
        names, values = read(tmp_path / "out.csv")
        errors.append(error_of(values, solve(NOISE[:500], {3: 0.8})))
    assert names == PLAIN
    assert (values[:, 3] == 0.8).all() and (values[:, 1] == TABLE[:500, 1]).all()
    assert errors[1] < 0.05 and errors[0] > 0.5


@pytest.mark.parametrize(("do", "held"), [([], {}), (["--do", "rain=700", "--do", "soil=0.8"], {1: 700, 3: 0.8})])
def test_samples_have_the_moments_of_the_closed_form(abrupt, fit, tmp_path, do, held):
    abrupt("causal", "sample", fit, "--count", 8000, "--out", tmp_path / "out.csv", *do)
    values, expected, scale = read(tmp_path / "out.csv")[1], solve(NOISE, held), TABLE.std(0)
    assert values.mean(0) / scale == pytest.approx(expected.mean(0) / scale, abs=0.08, rel=0)
    assert np.cov((values / scale).T) == pytest.approx(np.cov((expected / scale).T), abs=0.08)


def test_a_value_outside_the_table_is_refused(abrupt, fit, tmp_path):
    done = abrupt("causal", "sample", fit, "--count", 1, "--do", "rain=0", "--out", tmp_path / "out.csv", status=2)
    assert "rain lies between" in done.stderr


def test_no_order_is_guessed_unasked(abrupt, table, tmp_path):
    refusal = abrupt("causal", "fit", table, "--out", tmp_path / "run", *BRIEF, status=2).stderr
    assert all(way in refusal for way in ("--order", "--graph", "causal order")) and not (tmp_path / "run").exists()
    assert sorted(abrupt.json("causal", "order", table)["order"]) == sorted(PLAIN)


def test_a_named_order_model_gives_the_order_and_the_fit_says_so(abrupt, table, tmp_path):
    model = tmp_path / "model"
    abrupt.train(model, {"task": {"type": "causal_order", "samples": 16}, "model": SMALL_ORDER_MODEL, "train.steps": 1})
    assert "order model" in abrupt("causal", "fit", table, "--model", model, "--out", tmp_path / "run", *BRIEF).stderr
    order = json.loads((tmp_path / "run/config.json").read_text())["task"]["order"]
    assert order == abrupt.json("causal", "order", table, "--model", model)["order"]
    assert "order model" in abrupt("causal", "graph", tmp_path / "run").stderr


def test_a_table_with_its_graph_is_fitted_and_gives_the_effect_of_a_confounded_treatment(abrupt, tmp_path):
    age, chance, noise = np.random.default_rng(0).normal(size=(3, 1000))
    treated = (age + chance > 0).astype(float)
    values = np.column_stack([age, treated, 3000 + 300 * age + 200 * treated + 50 * noise])
    table, graph = write(tmp_path / "table.csv", ["age", "treated", "pay"], values), tmp_path / "graph.json"
    graph.write_text(json.dumps([["age", "treated"], ["age", "pay"], ["treated", "pay"]]))
    means = []
    for held in (0, 1):
        out = tmp_path / f"{held}.csv"
        abrupt("causal", "sample", table, "--graph", graph, "--do", f"treated={held}", "--count", 4000, "--out", out)
        means.append(read(out)[1][:, 2].mean())
    assert means[1] - means[0] == pytest.approx(200, abs=20)  # least squares has a standard error of 4


def test_a_given_graph_is_kept_and_cond_fip_needs_no_fit(abrupt, tmp_path):
    table, graph = write(tmp_path / "table.csv", NAMES, TABLE[:300]), tmp_path / "graph.json"
    graph.write_text(json.dumps({"edges": EDGES}))
    abrupt("causal", "fit", table, "--graph", graph, "--out", tmp_path / "run", *BRIEF)
    assert abrupt.json("causal", "graph", tmp_path / "run")["edges"] == EDGES
    by_name = ["--graph", graph, "--method", "cond_fip"]
    abrupt("causal", "counterfactual", table, table, *by_name, "--do", "soil=0.8", "--out", tmp_path / "o.csv")
    names, values = read(tmp_path / "o.csv")
    expected = solve(NOISE[:300], {3: 0.8})
    assert names == NAMES
    assert np.abs(values - expected)[:, 0].mean() < 0.5 * np.abs(TABLE[:300] - expected)[:, 0].mean()


def test_a_fit_resumes_forks_and_sweeps_like_any_run(abrupt, table, tmp_path):
    whole, short = tmp_path / "whole", tmp_path / "short"
    swan = ['--set=optimizer={"type":"swan"}', "--set=train.schedule.steps=10"]
    abrupt("causal", "fit", table, "--order", ORDER, "--out", whole, *BRIEF, *swan)
    abrupt("causal", "fit", table, "--order", ORDER, "--out", short, *BRIEF, *swan, "--set=train.steps=5")
    abrupt("resume", short.rename(tmp_path / "moved"), "--steps", 10)
    abrupt("fork", whole, "--step", 5, "--out", tmp_path / "fork")
    abrupt("sweep", whole / "config.json", "--seeds", "0,1", "--together", 2, "--jobs", 1, "--out", tmp_path / "study")
    last = rows(whole)[-1]["loss"]
    assert rows(tmp_path / "moved")[-1]["loss"] == rows(tmp_path / "fork")[-1]["loss"] == last
    assert rows(tmp_path / "study/seed=0")[-1]["loss"] == pytest.approx(last, rel=1e-3)
    assert {"attention", "ablation", "graph", "patching"} <= abrupt.json("analyze", whole)["tables"].keys()
    shutil.rmtree(whole)
    assert abrupt.json("eval", tmp_path / "fork")["loss"] == last


def test_a_config_notices_that_its_table_has_changed(abrupt, table, tmp_path):
    task = {"type": "causal_table", "path": str(shutil.copy(table, tmp_path)), "order": ORDER.split(",")}
    abrupt.train(tmp_path / "run", {"task": task, "model": {"type": "fip", "width": 8}, "train.steps": 1})
    write(tmp_path / table.name, PLAIN, TABLE + 1)
    assert "does not hold the table" in abrupt("causal", "graph", tmp_path / "run", status=2).stderr


def changed(row, column, value):
    values = TABLE[:50].astype(object)
    values[row, column] = value
    return values


CYCLE = [["rain", "soil"], ["soil", "harvest"], ["harvest", "rain"]]


@pytest.mark.parametrize(
    ("values", "option", "given", "message"),
    [
        (TABLE[:50], "--graph", CYCLE, "cycle, harvest -> rain -> soil -> harvest"),
        (TABLE[:50], "--graph", [["rain", "rain"]], "cycle, rain -> rain"),
        (TABLE[:50], "--graph", [["rain", "sol"]], 'no column "sol"; did you mean soil?'),
        (TABLE[:50], "--graph", [["rain"]], "edge 1 must be two names"),
        (TABLE[:50], "--order", "rain,soil,harvest,prize", 'no column "prize"; did you mean price?'),
        (TABLE[:50], "--order", "rain,soil,price", "lacks harvest"),
        (TABLE[:50], "--order", ORDER + ",rain", "rain is named twice"),
        (changed(7, 3, ""), "--order", ORDER, "the column soil has a missing value"),
        (changed(slice(None), 2, 1.5), "--order", ORDER, "the column price is constant"),
        (TABLE[:5], "--order", ORDER, "too small: 4 columns need at least 30 rows, but it has 5"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_no_folder(abrupt, tmp_path, values, option, given, message):
    if option == "--graph":
        (tmp_path / "graph.json").write_text(json.dumps(given))
        given = tmp_path / "graph.json"
    table = write(tmp_path / "table.csv", PLAIN, values)
    assert message in abrupt("causal", "fit", table, option, given, "--out", tmp_path / "run", status=2).stderr
    assert not (tmp_path / "run").exists()


def test_bad_queries_name_their_cause(abrupt, fit, table, tiny_run, tmp_path):
    def refusal(*arguments, out=tmp_path / "out.csv"):
        return abrupt("causal", *arguments, "--out", out, status=2).stderr

    assert "did you mean rain?" in refusal("sample", fit, "--count", 1, "--do", "rian=1")
    assert "COLUMN=NUMBER" in refusal("sample", fit, "--count", 1, "--do", "rain=wet")
    assert "is not fitted to a table" in refusal("sample", tiny_run, "--count", 1)
    assert "belongs to the run" in refusal("sample", fit, "--count", 1, out=fit / "table.safetensors")
    assert "would overwrite" in refusal("counterfactual", fit, table, out=table)
    assert "no column soil" in refusal("counterfactual", fit, write(tmp_path / "few.csv", PLAIN[:3], TABLE[:2, :3]))
    assert "must be fip" in refusal("fit", table, "--order", ORDER, "--set=model.type=bert", out=tmp_path / "run")
    other = write(tmp_path / "other.csv", PLAIN, TABLE + 1)
    assert "does not hold the table" in abrupt("eval", fit, f"--set=task.path={other}", status=2).stderr
    assert "did you mean sample?" in refusal("smaple", fit)


def test_the_report_draws_each_edge_and_keeps_names_as_text(abrupt, fit, visit, tmp_path):
    abrupt("report", fit)
    card = unfold(visit(fit / "report.html")).get_by_role("figure", name="Causal graph")
    assert set(PLAIN) <= set(card.locator("svg text").all_text_contents())
    assert card.locator(".scatterlayer path.js-line").count() == len(EDGES)

    table = write(tmp_path / "t.csv", [HOSTILE, *PLAIN[1:]], TABLE[:50])
    (tmp_path / "graph.json").write_text(json.dumps([["rain", HOSTILE]]))
    abrupt("causal", "fit", table, "--graph", tmp_path / "graph.json", "--out", tmp_path / "run", *BRIEF)
    page = unfold(visit(tmp_path / "run/report.html"))
    assert HOSTILE in page.get_by_role("figure", name="Causal graph").locator("svg text").all_text_contents()
    assert page.locator("main img, main a, main b, main script").count() == 0
