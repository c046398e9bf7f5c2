"""Reports, opened offline in Chromium: the one on the PATH, else Playwright's own."""

import json
import math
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


def figure(page, title):
    return page.get_by_role("figure", name=title, exact=True)


def drawn(card, path):
    """Part of what plotly was given for a figure, such as `data[0].y`."""
    return card.locator(".plot").evaluate(f"plot => plot.{path}")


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
    assert figure(page, "loss_masked").locator(".legendtext").all_text_contents() == ["a/run", "b/run"]
    assert page.locator("header th").all_inner_texts()[:3] == ["run", "seed", "status"]
    assert "2 of 2 runs, between steps 600 and 1,200" in page.inner_text(".lead")


def test_hostile_names_stay_text(abrupt, make_run, visit):
    changes = {
        "config": {"drops": [{"metric": HOSTILE, "direction": "down"}], "task": {"type": HOSTILE, HOSTILE: HOSTILE}},
        "run": {"floors": [{"name": HOSTILE, "metric": HOSTILE, "value": 0.222}]},
    }
    run = make_run(HOSTILE_FOLDER, falling(1000, HOSTILE), **changes)
    write_rows(run / "analysis" / f"{HOSTILE_FOLDER}.jsonl", [{"step": 0, HOSTILE: HOSTILE}])
    page = visit(report(abrupt, run))
    assert page.inner_text("h1") == HOSTILE_FOLDER
    assert page.inner_text(".lead").startswith(HOSTILE)
    assert page.locator("td").all_inner_texts() == ["0", HOSTILE]
    assert {HOSTILE, f"{HOSTILE}: 0.222"} <= set(saved_texts(page, page.get_by_role("figure")))
    assert page.locator("main img, main a, main b, main script").count() == 0

    page = visit(report(abrupt, run, make_run("plain", falling(500, HOSTILE))))
    card = page.get_by_role("figure").first
    assert card.locator(".legendtext").all_text_contents() == [HOSTILE_FOLDER, "plain"]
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


def test_a_long_run_of_a_users_task_is_thinned_and_keeps_its_rise(abrupt, make_run, visit):
    rows = [row | {"train/accuracy": 1.0} for row in falling(60_000, "accuracy", range(100_000), 0.01, 0.99)]
    config = {"task": {"type": "my.task"}, "drops": [{"metric": "accuracy", "direction": "up"}]}
    page = visit(report(abrupt, make_run("grokking", rows, config=config, run={"floors": []})))
    assert "rose to 0.9" in page.inner_text(".lead")
    assert "thinned" in page.inner_text("main")
    assert drawn(figure(page, "accuracy"), "data.map(trace => trace.name)") == ["accuracy", "train/accuracy"]
    assert drawn(figure(page, "accuracy"), "data[0].x.length") < 4000


def test_the_slider_shows_the_attention_of_each_step(analysed_run, visit):
    page = visit(analysed_run / "report.html")
    card = figure(page, "Attention maps")
    rows = [row for row in read_rows(analysed_run / "analysis" / "attention.jsonl") if row["mask"] == "random"]
    for key, step in [("Home", 0), ("ArrowRight", 20)]:
        card.get_by_role("slider").press(key)
        expect(card.locator("output")).to_have_text(f"step {step}")
        roots = np.sqrt([row["pattern"] for row in rows if row["step"] == step])
        half_a_level = roots.max(axis=(1, 2), keepdims=True) / 126
        shown = np.array(json.loads(drawn(card, "data && JSON.stringify(plot.data.map(trace => trace.z))")))
        assert np.all(np.abs(shown - roots) <= half_a_level * 1.001)
    assert {"layer", "head", "weight", "7"} <= set(saved_texts(page, card))


def test_every_control_of_every_analysis_draws_something(analysed_run, visit):
    assert_every_control_draws(visit(analysed_run / "report.html"), ANALYSES)


def test_measured_floors_are_drawn_with_the_curve(analysed_run, visit):
    page = visit(analysed_run / "report.html")
    curve = page.locator(".card").first
    for name in ("copy: ", "nuclear norm: ", "least possible: "):
        expect(curve).to_contain_text(name)
    expect(page.locator(".lead")).to_contain_text("above “nuclear norm” and above “least possible”")


def test_a_causal_task_gets_its_floors_its_decoded_accuracy_and_its_analyses(abrupt, visit, tmp_path):
    run = abrupt.train(tmp_path / "run", {"model.type": "gpt2", "task": {"type": "moving_window_sum", "length": 4}})
    abrupt("analyze", run, "--steps", "0,20")
    page = visit(run / "report.html")
    levels = drawn(figure(page, "accuracy_first"), "layout.shapes.filter(({type}) => type == 'line').map(({y0}) => y0)")
    assert levels == pytest.approx([1 / 16])
    decoded = [row["decoded_accuracy_rest"] for row in read_rows(run / "metrics.jsonl")]
    assert drawn(figure(page, "decoded_accuracy_rest"), "data[0].y") == pytest.approx(decoded, rel=1e-3)
    assert_every_control_draws(page, ["attention", "ablation", "transplant", "embeddings", "geometry"])


def assert_every_control_draws(page, analyses):
    page.set_viewport_size({"width": 390, "height": 800})
    for name in analyses:
        assert page.locator(f"#{name} figure").count() > 0, name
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
    page = visit(tmp_path / "run" / "report.html")
    assert page.locator("nav a").all_inner_texts() == ["attention", "ablation", "transplant", "geometry"]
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
    page = visit(file)
    assert "of its 51 steps" in page.inner_text("#attention")
    phases = figure(page, "Attention maps").locator("output")
    assert phases.inner_text() == "step 50,000 · after the drop"
    assert {0, 14_000, 17_000, 50_000} <= set(drawn(figure(page, "Attention scores"), "data[0].x"))
    assert len(drawn(figure(page, "Loss under ablation"), "data[0].x")) == 51
