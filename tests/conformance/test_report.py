"""Reports, opened offline in Chromium: the one on the PATH, else Playwright's own."""

import json
import math
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from conftest import HOSTILE, ROOT
from playwright.sync_api import expect

HOSTILE_FOLDER = HOSTILE.replace("/", "")
ANALYSES = ["copying", "attention", "ablation", "patching", "transplant", "probes", "embeddings", "baseline"]
ANALYSES += ["generalization", "geometry"]


@pytest.fixture
def make_run(tiny_run, tmp_path):
    """Copies the tiny run, with other metrics and with changes to its JSON files, such as config={"seed": 1}."""

    def make_run(name, rows=None, **changes):
        folder = shutil.copytree(tiny_run, tmp_path / name)
        if rows is not None:
            write_rows(folder / "metrics.jsonl", rows)
        for stem, change in changes.items():
            file = folder / f"{stem}.json"
            file.write_text(json.dumps(json.loads(file.read_text()) | change))
        return folder

    return make_run


@pytest.fixture(scope="module")
def analysed_run(abrupt, tmp_path_factory):
    """The paper's matrices, layers and heads in a narrow model, analysed at its first and its last step."""
    sizes = {"task.rows": 7, "task.columns": 7, "model.layers": 4, "model.heads": 8, "model.width": 16}
    folder = abrupt.train(tmp_path_factory.mktemp("runs") / "analysed", sizes)
    abrupt("analyze", folder, "--steps", "0,20")
    return folder


def write_rows(file, rows):
    file.parent.mkdir(exist_ok=True)
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))


def read_rows(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def falling(at, metric="loss_masked", steps=range(0, 2001, 20), before=0.222, after=0.02):
    """A logistic curve that is half-way at step `at`."""
    middle, half = (before + after) / 2, (after - before) / 2
    return [{"step": step, metric: middle + half * math.tanh(20 * (step - at) / at)} for step in steps]


def report(abrupt, *runs):
    file = runs[0] / "report.html"
    assert abrupt.json("report", *runs, "--out", file) == {"report": str(file)}
    return file


def unfold(page):
    """Opens every section of a report, and waits for its figures."""
    page.evaluate("""() => {
      for (const fold of document.querySelectorAll(".fold > details")) fold.open = true;
      dispatchEvent(new Event("resize"));
    }""")
    page.wait_for_selector("main[aria-busy=false]")
    return page


def figure(page, title):
    return page.get_by_role("figure", name=title, exact=True)


def drawn(card, path):
    """Part of what plotly was given for a figure, such as `data[0].y`."""
    return card.locator(".plot").evaluate(f"plot => plot.{path}")


def resize(page, card, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.wait_for_function("plot => plot.layout.width == plot.clientWidth", arg=card.locator(".plot").element_handle())


def overlap(one, other):
    """The area that two bounding boxes share."""
    sides = [("x", "width"), ("y", "height")]
    return math.prod(
        max(0, min(one[at] + one[size], other[at] + other[size]) - max(one[at], other[at])) for at, size in sides
    )


def saved_texts(page, card):
    with page.expect_download() as download:
        card.get_by_role("button", name="Save SVG").click()
    assert download.value.suggested_filename.endswith(".svg")
    svg = ET.parse(download.value.path()).getroot()
    return ["".join(text.itertext()) for text in svg.iter("{http://www.w3.org/2000/svg}text")]


def test_one_run_reports_in_its_folder_and_several_in_the_current_one(abrupt, make_run, tmp_path):
    first, second = make_run("first"), make_run("second")
    (first / "report.html").unlink()
    assert abrupt("report", first).stdout == f"{first / 'report.html'}\n"
    assert abrupt("report", first, second, cwd=tmp_path).stdout == "comparison.html\n"
    assert (first / "report.html").exists() and (tmp_path / "comparison.html").exists()


def test_bad_paths_are_refused_before_anything_is_written(abrupt, tiny_run, tmp_path):
    assert "missing" in abrupt("report", tiny_run, "missing", status=2, cwd=tmp_path).stderr
    assert "is a folder" in abrupt("report", tiny_run, "--out", tmp_path, status=2).stderr
    assert list(tmp_path.iterdir()) == []


def test_the_watched_curve_comes_first_with_its_floor_and_its_drop(abrupt, make_run, visit):
    rows = [{"loss": 1 / (1 + row["step"])} | row for row in falling(1000)]
    rows[0]["loss_masked"] = 3.0  # a first fall, which only the logarithmic scale shows whole
    run = make_run("planted", rows, config={"seed": 2**64 - 1})
    page = visit(report(abrupt, run))
    card = page.get_by_role("figure").first
    assert drawn(card, "data[0].y") == [row["loss_masked"] for row in rows]
    assert "stayed near 0.222" in page.inner_text(".lead")
    assert "drop at step\n1,000" in page.inner_text(".facts")
    assert "seed 18446744073709551615" in page.inner_text("header")
    floor = next(
        floor for floor in json.loads((run / "run.json").read_text())["floors"] if floor["metric"] == "loss_masked"
    )
    assert {"step", "loss_masked", "plateau", "drop", f"{floor['name']}: 0.222"} <= set(saved_texts(page, card))

    box = card.locator(".plot").bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 200)
    page.mouse.down()
    page.mouse.move(box["x"] + 700, box["y"] + 300, steps=2)
    page.mouse.up()
    page.wait_for_function("() => document.querySelectorAll('.plot')[1].layout.xaxis.range[0] > 0")
    assert drawn(figure(page, "loss"), "layout.xaxis.range") == drawn(card, "layout.xaxis.range")
    assert drawn(card, "layout.yaxis.range[1]") < 0.2
    assert "2,000" not in saved_texts(page, card)
    card.locator(".plot").dblclick()
    page.wait_for_function("() => document.querySelectorAll('.plot')[1].layout.xaxis.range[0] < 0")
    assert 0.222 < drawn(card, "layout.yaxis.range[1]") < 0.4

    card.get_by_role("group", name="values").get_by_text("log").click()
    assert drawn(card, "layout.yaxis.type") == "log"
    assert 10 ** drawn(card, "layout.yaxis.range[1]") > 3
    card.get_by_role("group", name="steps").get_by_text("log").click()
    assert drawn(figure(page, "loss"), "layout.xaxis.type") == "log"


def test_runs_overlay_under_distinct_names_with_the_keys_that_differ(abrupt, make_run, visit):
    runs = [make_run(f"{group}/run", falling(at), config={"seed": at}) for group, at in [("a", 600), ("b", 1200)]]
    page = visit(report(abrupt, *runs, runs[0]))
    assert figure(page, "loss_masked").locator(".legendtext").all_text_contents() == ["a/run", "b/run", "copy: 0.222"]
    assert page.locator("header th").all_inner_texts()[:3] == ["run", "seed", "status"]
    assert "2 of 2 runs, between steps 600 and 1,200" in page.inner_text(".lead")


def test_hostile_names_stay_text(abrupt, make_run, visit):
    changes = {
        "config": {"drops": [{"metric": HOSTILE, "direction": "down"}], "task": {"type": HOSTILE, HOSTILE: HOSTILE}},
        "run": {"floors": [{"name": HOSTILE, "metric": HOSTILE, "value": 0.222}]},
    }
    run = make_run(HOSTILE_FOLDER, falling(1000, HOSTILE), **changes)
    write_rows(run / "analysis" / f"{HOSTILE_FOLDER}.jsonl", [{"step": 0, HOSTILE: HOSTILE}])
    page = unfold(visit(report(abrupt, run)))
    assert page.inner_text("h1") == HOSTILE_FOLDER
    assert page.inner_text(".lead").startswith(HOSTILE)
    assert page.locator("td").all_inner_texts() == ["0", HOSTILE]
    assert {HOSTILE, f"{HOSTILE}: 0.222"} <= set(saved_texts(page, page.get_by_role("figure")))
    assert page.locator("main img, main a, main b, main script").count() == 0

    page = unfold(visit(report(abrupt, run, make_run("plain", falling(500, HOSTILE)))))
    card = page.get_by_role("figure").first
    assert card.locator(".legendtext").all_text_contents()[:2] == [HOSTILE_FOLDER, "plain"]
    card.locator(".plot").hover()
    expect(card.locator(".hoverlayer")).to_contain_text(HOSTILE_FOLDER)
    assert page.locator("main img, main a, main b, main script").count() == 0


@pytest.mark.parametrize(
    ("status", "rows", "words"),
    [
        ("running", [], "No metrics"),
        ("interrupted", [{"step": 0, "loss": 1.5, "loss_masked": None, "train_loss": None}], "can be resumed"),
        ("diverged", [{"step": step, "loss_masked": 10.0**step} for step in range(0, 40, 4)], "finite at step 38"),
    ],
)
def test_a_run_that_did_not_finish_says_so(abrupt, make_run, visit, status, rows, words):
    page = visit(report(abrupt, make_run("run", rows, summary={"status": status, "diverged_at": 38})))
    assert page.inner_text(".status") == status
    assert words in page.inner_text(".lead")
    assert not any(word in page.inner_text("main") for word in ["NaN", "undefined", "Infinity"])


def test_an_imported_model_that_was_not_trained_says_only_that(abrupt, make_run, visit):
    record = {"first_weights": {"init_seed": 0, "imported": {"folder": "pythia", "crc32c": {}}}}
    run = make_run("run", [{"step": 0, "loss": 5.4}], run=record, summary={"status": "interrupted"})
    page = visit(report(abrupt, run))
    assert page.inner_text(".status") == "imported"
    assert page.inner_text(".lead") == "This model was imported, and has not been trained here."
    assert page.inner_text(".facts").split()[-2:] == ["loss", "5.4"] and page.locator("figure").count() == 0


def test_a_long_run_of_a_users_task_is_thinned_and_keeps_its_rise(abrupt, make_run, visit):
    rows = [row | {"train/accuracy": 1.0} for row in falling(60_000, "accuracy", range(100_000), 0.01, 0.99)]
    config = {"task": {"type": "my.task"}, "drops": [{"metric": "accuracy", "direction": "up"}]}
    page = visit(report(abrupt, make_run("grokking", rows, config=config, run={"floors": []})))
    assert "rose to 0.9" in page.inner_text(".lead")
    assert "thinned" in page.inner_text("main")
    assert drawn(figure(page, "accuracy"), "data.map(trace => trace.name)") == ["accuracy", "train/accuracy"]
    assert drawn(figure(page, "accuracy"), "data[0].x.length") < 4000


def test_the_headline_names_the_nearest_floor_and_a_value_that_the_curve_has_at_that_step(abrupt, make_run, visit):
    """As on the moving-window sum, the loss falls almost all the way at once, and then by another decade."""
    losses = {step: 2.66 if step < 900 else 0.064 if step == 900 else 0.004 for step in range(0, 2001, 50)}
    floors = [{"name": name, "metric": "loss_masked", "value": at} for name, at in [("guess", 2.83), ("copy", 2.656)]]
    rows = [{"step": step, "loss_masked": loss} for step, loss in losses.items()]
    lead = visit(report(abrupt, make_run("run", rows, run={"floors": floors}))).inner_text(".lead")
    assert "the level of “copy”" in lead
    value, step = re.search(r"fell to ([\d.]+) by step ([\d,]+)", lead).groups()
    assert float(value) == losses[int(step.replace(",", ""))] < 0.1


@pytest.mark.parametrize("width", [1280, 390])
def test_the_names_of_floors_are_whole_and_clear_of_each_other_and_of_every_line(abrupt, make_run, visit, width):
    levels = {"guess the mean": 0.226, "copy the first": 0.222, "copy the last": 0.22}
    floors = [{"name": name, "metric": "loss_masked", "value": value} for name, value in levels.items()]
    page = visit(report(abrupt, make_run("run", falling(1000), run={"floors": floors})))
    card = figure(page, "loss_masked")
    resize(page, card, width)
    for scale in ["linear", "log"]:
        card.get_by_role("group", name="values").get_by_text(scale).click()
        names = [card.get_by_text(f"{name}: {value}").bounding_box() for name, value in levels.items()]
        lines = [line.bounding_box() for line in card.locator(".shapelayer path, .scatterlayer .js-line").all()]
        assert len(lines) > len(levels)
        plot = card.locator(".plot").bounding_box()
        for name in names:
            assert overlap(name, plot) == pytest.approx(name["width"] * name["height"])
            assert all(overlap(name, other) == 0 for other in names + lines if other is not name)


def attention_rows(layers, heads, **scores):
    """Uniform maps of 12 positions. Each score is its last head's value, and its chance."""
    rows = []
    for layer, head in np.ndindex(layers, heads):
        row = {"step": 20, "split": "held_out", "mask": "random", "layer": layer, "head": head, "kind": "other"}
        for name, (value, chance) in scores.items():
            row |= {name: value if head == heads - 1 else chance, f"{name}_chance": chance}
        rows.append(row | {"pattern": np.full((12, 12), 1 / 12).tolist()})
    return rows


@pytest.mark.parametrize(("layers", "heads"), [(1, 1), (3, 1), (2, 8)])
def test_attention_maps_fill_their_card_and_number_their_positions(abrupt, make_run, visit, layers, heads):
    run = make_run("run")
    write_rows(run / "analysis" / "attention.jsonl", attention_rows(layers, heads, itself=(0.5, 0.1)))
    page = unfold(visit(report(abrupt, run)))
    card = figure(page, "Attention maps")
    for width in [1280, 390]:
        resize(page, card, width)
        maps = [image.bounding_box() for image in card.locator(".heatmaplayer image").all()]
        assert len(maps) == layers * heads
        assert all(box["width"] >= 58 and box["height"] == pytest.approx(box["width"], abs=2) for box in maps)
        span = max(box["x"] + box["width"] for box in maps) - min(box["x"] for box in maps)
        assert span > 0.8 * card.locator(".plot").bounding_box()["width"]
        for axis, title in [("x", "key"), ("y", "query")]:
            assert card.locator(f".{axis}title").text_content() == title
            assert {"0", "10"} <= set(card.locator(f".{axis}tick").all_text_contents())


def test_attention_scores_open_on_the_one_furthest_above_chance(abrupt, make_run, visit):
    run = make_run("run")
    rows = attention_rows(1, 2, itself=(0.2, 0.1), observed=(0.98, 0.96), previous=(0.97, 0.1))
    write_rows(run / "analysis" / "attention.jsonl", rows)
    card = figure(unfold(visit(report(abrupt, run))), "Attention scores")
    assert drawn(card, "data.map(({type, z}) => [type, z])") == [["heatmap", [0.1, 0.97]]]  # as there is one step
    assert card.get_by_role("group", name="score").inner_text().split()[1:] == ["previous", "observed", "itself"]


def declare(run, name, rows, *figures):
    write_rows(run / "analysis" / f"{name}.jsonl", [{"split": "held_out"} | row for row in rows])
    write_rows(run / "analysis" / "figures" / f"{name}.json", [list(figures)])
    return run


NORMS = [
    {"step": step, "layer": layer, "part": part, "norm": norm, "norm_se": norm / 8, "width": 10**layer}
    for step in [0, 20]
    for layer in [1, 0]
    for part, norm in [("attention", 1.000001 + step + layer), ("mlp", 100 + step + layer)]
]


def test_declared_lines_have_their_series_their_errors_and_their_menu(abrupt, make_run, visit):
    lines = {"title": "Norms", "caption": "Up is more.", "y": ["norm"], "series": "layer", "menu": "part"}
    by_width = {"title": "By width", "x": "width", "y": ["norm"], "style": "part", "log_x": True, "log_y": True}
    page = unfold(visit(report(abrupt, declare(make_run("run"), "my.norms", NORMS, lines, by_width))))
    card = figure(page, "Norms")
    assert "Up is more." in card.inner_text() and page.locator("td").count() == 0
    traces = "data.map(({name, x, y}) => [name, x, y])"
    assert drawn(card, traces) == [
        ["layer 0", [0, 20], [1.000001, 21.000001]],
        ["layer 1", [0, 20], [1.000001 + 1, 22.000001]],
    ]
    card.get_by_role("button", name="mlp").click()
    assert drawn(card, "data[0].error_y.array") == [12.5, 15]

    card = figure(page, "By width")
    assert drawn(card, traces)[1] == ["mlp", [1, 10], [120, 121]]
    card.get_by_role("slider").press("Home")
    assert drawn(card, traces)[1] == ["mlp", [1, 10], [100, 101]]
    assert [drawn(card, f"layout.{axis}axis.type") for axis in "xy"] == ["log", "log"]


def test_declared_bars_heat_maps_and_scatters_show_the_rows_that_they_select(abrupt, make_run, visit):
    mlp = {"where": {"part": "mlp"}}
    figures = [
        {"kind": "bars", "title": "Bars", "x": "part", "y": ["norm"], "where": {"layer": [1, 7]}},
        {"kind": "heat_map", "title": "Cells", "x": "step", "y": ["layer"], "color": "norm"} | mlp,
        {"kind": "scatter", "title": "Points", "x": "width", "y": ["norm"], "color": "layer"} | mlp,
    ]
    page = unfold(visit(report(abrupt, declare(make_run("run"), "my.norms", NORMS, *figures))))
    bars, cells, points = (figure(page, each["title"]) for each in figures)
    assert drawn(bars, "data.map(({type, y, x}) => [type, y, x])") == [["bar", ["attention", "mlp"], [22.000001, 121]]]
    assert drawn(cells, "calcdata[0][0].z") == [[100, 120], [101, 121]]
    assert cells.get_by_role("slider").count() == 0
    shown = drawn(points, "data.map(({mode, x, y, marker}) => [mode, x, y, marker.color])")
    assert shown == [["markers", [1, 10], [120, 121], [0, 1]]]


def test_a_figure_that_its_table_does_not_allow_says_why(abrupt, make_run, visit):
    reasons = {
        "no column “nrom”": {"y": ["nrom"]},
        "no column “constructor”": {"y": ["norm"], "series": "constructor"},
        'No row has {"part":"norms"}': {"y": ["norm"], "where": {"part": "norms"}},
        "“part” does not hold numbers": {"y": ["part"]},
        "Several rows have the same step and layer": {"y": ["norm"], "series": "layer"},
    }
    run = declare(make_run("run"), "my.norms", NORMS, *({"title": "Norms"} | each for each in reasons.values()))
    declare(run, "my.damaged", NORMS[:1], {"title": "No y"})
    page = unfold(visit(report(abrupt, run)))
    notes = page.get_by_role("note").all_inner_texts()
    for note, reason in zip(notes, ["my.damaged.json: figure 1: y needs", *reasons], strict=True):
        assert reason in note
    assert page.locator("section[id] figure").count() == 0
    assert "attention" in page.locator("td").all_inner_texts()


def test_hostile_names_in_a_declared_figure_stay_text(abrupt, make_run, visit):
    number = f"{HOSTILE} 1"
    rows = [{"step": 0, HOSTILE: name, number: 1, "x": 1} for name in [HOSTILE, "plain"]]
    figures = [
        {"y": [number], "series": HOSTILE},
        {"y": [number], "menu": HOSTILE, "x": HOSTILE},
        {"kind": "bars", "x": HOSTILE, "y": [number]},
        {"kind": "heat_map", "x": "x", "y": [HOSTILE], "color": number},
        {"kind": "scatter", "x": HOSTILE, "y": [number], "color": number},
        {"y": [f"{HOSTILE} 2"]},
    ]
    texts = {"title": HOSTILE, "caption": HOSTILE}
    page = unfold(
        visit(report(abrupt, declare(make_run("run"), HOSTILE_FOLDER, rows, *(texts | each for each in figures))))
    )
    cards = figure(page, HOSTILE).all()
    assert len(cards) == 5
    for card in cards:
        assert {HOSTILE, number} <= {text.strip() for text in card.locator("svg text").all_text_contents()}
    assert f"{HOSTILE} 2" in page.get_by_role("note").inner_text()
    assert page.locator("main img, main a, main b, main script").count() == 0


def test_a_model_that_is_no_transformer_on_a_task_without_groups_gets_its_figures(abrupt, make_run, visit):
    run = make_run("run", falling(1000, "loss"), config={"model": {"type": "my.network", "hidden": 8}, "drops": []})
    patches = [("none", None, -2.0), ("layer", "hook_first", 0.5), ("layer", "hook_second", 1.5), ("all", None, 2.0)]
    tables = {
        "patching": [
            {"scope": scope, "layer": None, "hook": hook, "logit_difference": x} for scope, hook, x in patches
        ],
        "geometry": [{"measure": "weight_norm", "component": "mlp", "layer": None, "value": 3.0}],
        "probes": [{"layer": 0, "hook": "hook_first", "target": "sum", "control": x, "r2": 0.5} for x in (False, True)],
        "transplant": [{"component": "mlp", "direction": way, "loss": 1.0} for way in ("from_final", "into_final")],
    }
    for name, rows in tables.items():
        rows = [{"step": step, "split": "held_out"} | row for step in (0, 2000) for row in rows]
        write_rows(run / "analysis" / f"{name}.jsonl", rows)
    page = unfold(visit(report(abrupt, run)))
    assert "· my.network ·" in page.inner_text("header")
    lines = drawn(figure(page, "Patching a hidden state"), "data.map(({name, y}) => [name, y[0]])")
    assert lines == [["hook_first", 0.5], ["hook_second", 1.5], ["all layers", 2], ["no patch", -2]]
    assert drawn(figure(page, "Geometry"), "data.map(({name}) => name)") == ["mlp"]
    assert page.get_by_role("group", name="positions").count() == 0
    assert_every_control_draws(page, tables)


def test_the_declared_figures_of_built_in_analyses_open_on_the_watched_group(analysed_run, visit, abrupt, tmp_path):
    run = shutil.copytree(analysed_run, tmp_path / "run")
    shutil.rmtree(run / "analysis" / "figures", ignore_errors=True)  # as an earlier release left it
    page = unfold(visit(report(abrupt, run)))
    probes = [row for row in read_rows(run / "analysis" / "probes.jsonl") if row["step"] == 20]
    for name, control in [("entry", False), ("entry, control", True)]:
        expected = [row["r2_masked"] for row in probes if (row["target"], row["control"]) == ("entry", control)]
        shown = drawn(figure(page, "Probes by layer"), f"data.find(({{name}}) => name == '{name}').y")
        assert shown == pytest.approx(expected, rel=5e-4)
    swaps = read_rows(run / "analysis" / "transplant.jsonl")
    expected = [row["loss_masked"] for row in swaps if (row["step"], row["direction"]) == (0, "from_final")]
    assert drawn(figure(page, "Swapping one component"), "data[0].x") == pytest.approx(expected, rel=5e-4)


def test_the_slider_shows_the_attention_of_each_step(analysed_run, visit):
    page = unfold(visit(analysed_run / "report.html"))
    card = figure(page, "Attention maps")
    rows = [row for row in read_rows(analysed_run / "analysis" / "attention.jsonl") if row["mask"] == "random"]
    for key, step in [("Home", 0), ("ArrowRight", 20)]:
        card.get_by_role("slider").press(key)
        expect(card.locator("output")).to_have_text(f"step {step}")
        roots = np.sqrt([row["pattern"] for row in rows if row["step"] == step])
        half_a_level = roots.max(axis=(1, 2), keepdims=True) / 126
        shown = np.array(json.loads(drawn(card, "data && JSON.stringify(plot.data.map(trace => trace.z))")))
        assert np.all(np.abs(shown - roots) <= half_a_level * 1.001)
    assert {"query", "key", "weight", "L3 H7"} <= set(saved_texts(page, card))


def test_every_control_of_every_analysis_draws_something(analysed_run, visit):
    assert_every_control_draws(unfold(visit(analysed_run / "report.html")), ANALYSES)


def test_measured_floors_are_drawn_with_the_curve(analysed_run, visit):
    page = visit(analysed_run / "report.html")
    curve = figure(page, "loss_masked")
    for name in ("copy: ", "nuclear norm: ", "least possible: "):
        expect(curve).to_contain_text(name)
    expect(page.locator(".lead")).to_contain_text("above “nuclear norm” and above “least possible”")


def test_a_causal_task_gets_its_floors_its_decoded_accuracy_and_its_analyses(abrupt, visit, tmp_path):
    run = abrupt.train(tmp_path / "run", {"model.type": "gpt2", "task": {"type": "moving_window_sum", "length": 4}})
    abrupt("analyze", run, "--steps", "0,20")
    page = unfold(visit(run / "report.html"))
    levels = drawn(figure(page, "accuracy_first"), "layout.shapes.filter(({type}) => type == 'line').map(({y0}) => y0)")
    assert levels == pytest.approx([1 / 16])
    decoded = [row["decoded_accuracy_rest"] for row in read_rows(run / "metrics.jsonl")]
    assert drawn(figure(page, "decoded_accuracy_rest"), "data[0].y") == pytest.approx(decoded, rel=1e-3)
    assert_every_control_draws(page, ["attention", "ablation", "transplant", "embeddings", "geometry"])


def assert_every_control_draws(page, analyses):
    page.set_viewport_size({"width": 390, "height": 800})
    for name in analyses:
        assert page.locator(f"#{name} figure").count() > 0, name
    assert page.get_by_role("note").all_inner_texts() == []
    blank = page.evaluate("""() => {
      const blank = [];
      for (const card of document.querySelectorAll("section[id] figure")) {
        const check = (choice) => {
          const { data } = card.querySelector(".plot");
          const values = data.flatMap((trace) => (trace.z ?? (trace.type === "bar" ? trace.x : trace.y)).flat());
          if (!values.some(Number.isFinite)) blank.push(`${card.ariaLabel}: ${choice}`);
        };
        check("at first");
        for (const button of card.querySelectorAll("[aria-pressed=false]")) button.click(), check(button.textContent);
        for (const option of card.querySelectorAll("option")) {
          option.selected = true;
          option.parentNode.dispatchEvent(new Event("change"));
          check(option.textContent);
        }
      }
      return blank;
    }""")
    assert blank == []
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")


def test_a_users_task_gets_figures_for_each_analysed_split(abrupt, visit, tmp_path):
    program, config = abrupt.path.with_name("modular_addition"), ROOT / "examples" / "modular_addition.json"
    for arguments in [
        ["train", config, "--out", tmp_path / "run", "--set=train.steps=20", "--set=threads=1"],
        ["analyze", tmp_path / "run"],
        ["analyze", tmp_path / "run", "ablation", "--split", "train", "--steps", "20"],
    ]:
        subprocess.run([program, *arguments], check=True, capture_output=True, timeout=600)
    page = unfold(visit(tmp_path / "run" / "report.html"))
    general = {"attention", "ablation", "patching", "transplant", "probes", "embeddings", "geometry"}
    general |= {"signatures", "logit_lens", "direct_attribution", "fourier"}
    assert set(page.locator("nav a").all_inner_texts()) - {"circuit"} == general  # 20 steps may leave no circuit
    rows = read_rows(tmp_path / "run" / "analysis" / "ablation.jsonl")
    for split in ["held_out", "train"]:
        damage = [row["damage"] for row in rows if (row["split"], row["step"], row["scope"]) == (split, 20, "head")]
        assert drawn(figure(page, f"Damage by head ({split})"), "data[0].z") == pytest.approx(damage, rel=5e-4)


def test_the_papers_model_at_every_checkpoint_stays_under_20_megabytes(abrupt, analysed_run, visit, tmp_path):
    run = shutil.copytree(analysed_run, tmp_path / "paper")
    write_rows(run / "metrics.jsonl", falling(15_500, steps=range(0, 50_001, 100)))
    random = np.random.default_rng(0)
    for name in ANALYSES:
        file = run / "analysis" / f"{name}.jsonl"
        rows = [row for row in read_rows(file) if row["step"] == 20]
        for row in rows:
            if row.get("measure") == "tokens":
                for column in ["value", "norm", "pc1", "pc2", "final_pc1", "final_pc2"]:
                    row[column] = (random.normal(size=2002) / 100).tolist()
        write_rows(file, [row | {"step": step} for step in range(0, 50_001, 1000) for row in rows])

    file = report(abrupt, run)
    assert file.stat().st_size < 20_000_000
    page = unfold(visit(file))
    assert "of its 51 steps" in page.inner_text("#attention")
    phases = figure(page, "Attention maps").locator("output")
    assert phases.inner_text() == "step 50,000 · after the drop"
    assert {0, 14_000, 17_000, 50_000} <= set(drawn(figure(page, "Attention scores"), "data[0].x"))
    assert len(drawn(figure(page, "Loss under ablation"), "data[0].x")) == 51


def test_a_section_is_drawn_once_a_link_an_anchor_or_a_notebook_opens_it(abrupt, make_run, visit):
    run = make_run("run")
    for name in ["first", "second"]:
        declare(run, name, NORMS, {"title": name, "y": ["norm"], "series": "layer", "menu": "part"})
    file = report(abrupt, run)
    page = visit(file)
    assert page.locator("details[open], details .js-plotly-plot").count() == 0
    page.get_by_role("group", name="steps").get_by_text("log").click()
    page.get_by_role("link", name="first").click()
    expect(page.locator("#own-first .js-plotly-plot")).to_be_in_viewport()
    assert drawn(figure(page, "first"), "layout.xaxis.type") == "log"
    page.goto("about:blank")
    page.goto(f"{file.as_uri()}#own-second")
    expect(page.locator("#own-second .js-plotly-plot")).to_be_in_viewport(timeout=60_000)
    file.write_text(file.read_text().replace("<html ", '<html data-only="second" ', 1))
    assert visit(file).locator(".js-plotly-plot").count() == 1


def test_the_report_opens_with_the_findings_the_circuit_and_the_explanation(abrupt, make_run, visit):
    run = make_run("run", falling(1000))
    effects = {("blocks.1.attn.0", "readout"): 0.8, ("blocks.0.attn.1", "blocks.1.attn.0.k"): 0.2}
    edges = [{"writer": w, "reader": r, "effect": x, "appears_at": 2000} for (w, r), x in effects.items()]
    rows = [
        edge
        | {"step": step, "split": "held_out", "effect": share * edge["effect"], "method": "exact", "in_circuit": True}
        | {"faithfulness": faithfulness, "random_faithfulness": faithfulness and 0.1}
        for step, share, faithfulness in [(500, 0.25, None), (2000, 1, 0.9)]
        for edge in edges
    ]
    write_rows(run / "analysis" / "circuit.jsonl", [*rows, rows[0] | {"writer": "left.out", "in_circuit": False}])
    circuit = {"sentences": [HOSTILE], "column": "effect", "edges": edges, "kinds": {"blocks.1.attn.0": "induction"}}
    findings = {"probes": {"sentences": ["Last."]}, "circuit": circuit, "drop": {"sentences": ["First."]}}
    write_rows(run / "analysis" / "findings.json", [findings])
    control = {"learned_step": 1000, "low": 800, "high": 1200, "learned": 8, "runs": 8}
    parts = [
        control | {"name": HOSTILE, "learned_step": 500, "low": 400, "high": 600, "helps": True},
        control | {"name": "slow", "learned_step": None, "high": None, "learned": 3, "helps": False},
    ]
    write_rows(run / "analysis" / "explanation.json", [{"control": control, "parts": parts, "findings": [HOSTILE]}])
    file = report(abrupt, run)
    assert "left.out" not in file.read_text()
    page = visit(file)
    assert page.locator(".findings p").all_inner_texts() == ["First.", HOSTILE, "Last."]
    assert page.locator("main img, main b, main script").count() == 0

    card = figure(page, "Circuit")
    nodes = sorted(card.locator(".node").all(), key=lambda node: node.bounding_box()["y"])
    assert [node.text_content() for node in nodes] == ["readout", "head 1.0induction", "head 0.1"]
    lines = card.locator(".edge path:first-child")
    widths = "lines => lines.map(line => Number(line.getAttribute('stroke-width')))"
    assert lines.evaluate_all(widths) == pytest.approx([10, 5]) and "90%" in card.inner_text()
    card.get_by_role("slider").press("Home")
    assert lines.evaluate_all(widths) == pytest.approx([5, 2.5]) and "No faithfulness" in card.inner_text()
    assert drawn(card, "data[1].x") == [500]
    nodes[2].scroll_into_view_if_needed()
    box = nodes[2].bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] - 8)
    assert page.get_by_role("tooltip").inner_text() == "head 0.1 → key of head 1.0\neffect 0.05\nappears at step 2,000"
    assert {"query", "key", "value", "induction"} <= set(saved_texts(page, card))

    assert page.locator(".part.helps > span").all_inner_texts() == [HOSTILE, "step 500 · helps"]
    assert "3 of 8 learn" in page.locator(".part", has_text="slow").inner_text()
    dots = page.locator(".median").evaluate_all("dots => dots.map(dot => parseFloat(dot.style.left))")
    assert dots == pytest.approx([dots[0], dots[0] / 2], rel=1e-3)
    resize(page, card, 390)
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")


def test_hidden_states_are_named_after_the_block_that_they_follow(abrupt, make_run, visit):
    hooks = ["blocks.0.hook_resid_pre", "blocks.1.hook_resid_pre", "blocks.1.hook_resid_post"]
    rows = [{"step": 0, "layer": state, "hook": hook, "loss": 3 - state} for state, hook in enumerate(hooks)]
    run = make_run("run")
    write_rows(run / "analysis" / "logit_lens.jsonl", rows)
    card = unfold(visit(report(abrupt, run))).locator("#logit_lens figure")
    assert drawn(card, "data.map(({y, x}) => [y, x])") == [[["embedding", "after layer 0", "after layer 1"], [3, 2, 1]]]


def test_an_analysis_without_figures_gets_its_numbers_by_step_but_for_noise(abrupt, make_run, visit):
    run = make_run("run")
    rows = [row | {"remark": f"at {row['step']}", "drift": 0.01, "drift_se": 0.02} for row in NORMS]
    write_rows(run / "analysis" / "my.norms.jsonl", rows)
    page = unfold(visit(report(abrupt, run)))
    section = page.locator("section[id]")
    assert section.locator("figure h3").all_inner_texts() == ["norm", "width"]
    assert drawn(figure(page, "norm"), "data.map(({name, y}) => [name, y])")[1] == ["layer 1, mlp", [101, 121]]
    assert "“drift” is not drawn" in section.inner_text()
    assert section.locator("tr").count() == 1 + len(rows)
