"""Figures in Python: what they plot, and the files that they save."""

import html
import json
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import abrupt
import numpy as np
import plotly.graph_objects
import pytest
import torch
from tiny import TINY

MARKUP = "_$x^$ <b>&amp;"


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    changes = {"model.layers": 4, "train.checkpoint_every": 20}
    run = abrupt.train(TINY, tmp_path_factory.mktemp("run"), overrides=changes, progress=False)
    abrupt.analyze(run, steps=[0, 20], progress=False)
    return run


@pytest.fixture
def run(analysed, tmp_path):
    return abrupt.Run(shutil.copytree(analysed.folder, tmp_path / "run"))


def own_figure(run, rows, *figures):
    (run.folder / "analysis/my.table.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (run.folder / "analysis/figures/my.table.json").write_text(json.dumps(figures))
    return run.figure("my.table")


def svg_texts(figure, folder):
    root = ElementTree.parse(figure.save(folder / "figure.svg"))
    return ["".join(node.itertext()) for node in root.iter("{http://www.w3.org/2000/svg}text")]


def traces(figure):
    return {trace.name: trace for trace in figure.plotly.data}


def test_every_table_gives_panels_with_axis_titles_and_numbers(analysed):
    tables = [file.stem for file in analysed.folder.glob("analysis/*.jsonl")]
    assert {"ablation", "attention", "baseline", "embeddings", "generalization", "geometry", "patching"} <= set(tables)
    for name in tables:
        drawn = analysed.figure(name).plotly
        assert isinstance(drawn, plotly.graph_objects.Figure)
        assert all(axis.title.text for axis in (*drawn.select_xaxes(), *drawn.select_yaxes())), name
        assert all(np.isfinite(one.z if one.type == "heatmap" else one.y).any() for one in drawn.data), name


def test_both_libraries_plot_the_table_with_its_errors(analysed):
    figure = analysed.figure("probes", group="all")["Probes through training: entry"]
    assert list(traces(figure)) == ["embedding", *(f"after layer {layer}" for layer in range(4))]
    rows = [row for row in analysed.table("probes") if (row["target"], row["layer"], row["control"]) == ("entry", 2, 0)]
    steps, scores, errors = ([row[key] for row in rows] for key in ("step", "r2", "r2_se"))
    trace, (axes,) = traces(figure)["after layer 1"], figure.matplotlib.axes
    assert (list(trace.x), list(trace.y), list(trace.error_y.array)) == (steps, scores, errors)
    assert axes.lines[2].get_xydata().T.tolist() == [steps, scores]
    assert [top - bottom for (_, bottom), (_, top) in axes.collections[2].get_segments()] == pytest.approx(
        [2 * error for error in errors]
    )


def test_twelve_heads_have_twelve_looks(analysed):
    heads = traces(analysed.figure("attention")["Attention score: same_row"])
    assert list(heads) == [*(f"head {layer}.{head}" for layer in range(4) for head in range(3)), "chance"]
    assert len({(trace.line.color, trace.line.dash) for trace in heads.values()}) == 13


@pytest.mark.parametrize(("step", "shown"), [(None, 20), (0, 0)])
def test_a_heat_map_shows_one_step_of_the_watched_group(analysed, step, shown):
    figure = analysed.figure("ablation", step=step)[0]
    rows = [row for row in analysed.table("ablation") if row["scope"] == "head" and row["step"] == shown]
    expected = np.reshape([row["damage_masked"] for row in rows], (4, 3))
    assert figure.titles == [f"Damage by head: step {shown}"]
    np.testing.assert_array_equal(figure.plotly.data[0].z, expected)
    np.testing.assert_array_equal(figure.matplotlib.axes[0].images[0].get_array(), expected)


def test_the_circuit_shows_its_strongest_edges(run):
    edges = [{"writer": f"blocks.0.attn.{head}", "reader": "blocks.1.attn.2.k"} for head in range(20)]
    rows = [
        {"step": step, **edge, "effect": step * (5 - index)} for step in (0, 20) for index, edge in enumerate(edges)
    ]
    (run.folder / "analysis/circuit.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    drawn = traces(run.figure("circuit")[0])
    assert len(drawn) == 12 and drawn["head 0.19 → head 1.2 k"].y == (0, -280)
    assert "head 0.5 → head 1.2 k" not in drawn


def test_the_drop_is_shaded_on_the_watched_curve(tmp_path):
    with abrupt.Recorder(tmp_path / "run", torch.nn.Linear(1, 1)) as recorder:
        for step in range(200):
            recorder.log(step, loss=1.1 - torch.tensor((step - 120) / 3).sigmoid())
    figure, (drop,) = recorder.run.figure(), recorder.run.drops
    (band,) = figure.plotly.layout.shapes
    assert (band.x0, band.x1) == (drop["start"], drop["end"]) and band.x0 < 120 < band.x1
    assert list(traces(figure)["loss"].y) == [row["loss"] for row in recorder.run.metrics]
    assert {"step", "loss", "drop"} <= set(svg_texts(figure, tmp_path))


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("PDF", b"%PDF"), ("html", b"<")])
def test_the_suffix_chooses_the_format(analysed, tmp_path, suffix, start):
    assert analysed.figure().save(tmp_path / "new" / f"figure.{suffix}").read_bytes().startswith(start)


def test_a_saved_file_has_the_changes_made_to_the_figure(analysed, tmp_path):
    figure = analysed.figure()
    figure.matplotlib.axes[0].set_title("My title")
    assert "My title" in svg_texts(figure, tmp_path)


def test_a_wrong_choice_is_refused_with_the_right_ones(analysed, tmp_path):
    with pytest.raises(abrupt.InputError, match=r"must end in \.svg, \.png, \.pdf or \.html, but its name is a\.gif"):
        analysed.figure().save(tmp_path / "a.gif")
    with pytest.raises(abrupt.InputError, match="its steps are 0, 20"):
        analysed.figure("probes", step=7)
    with pytest.raises(abrupt.InputError, match="no columns for a group 'maskd'"):
        analysed.figure("probes", group="maskd")
    with pytest.raises(abrupt.InputError, match="Probes by layer"):
        analysed.figure("probes")["Probs"]


def test_a_figure_is_also_a_part_of_the_report(analysed):
    figure = analysed.figure("probes")
    assert (figure.part, os.fspath(figure)) == ("probes", str(analysed.folder / "report.html"))
    assert figure._repr_html_() == abrupt.Page(figure.path, "probes")._repr_html_()


def test_a_table_without_figures_gets_each_number_by_step(run):
    rows = [
        {"step": step, "layer": layer, "head": 1, "part": part, "norm": step + layer + len(part) / 2, "norm_se": 0.5}
        | {"count": layer, "list": [1]}
        for step in (0, 20)
        for layer in (0, 1)
        for part in ("q", "key")
    ]
    figure = own_figure(run, rows)
    assert figure.titles == ["norm", "count"]
    assert {name: trace.y for name, trace in traces(figure[0]).items()} == {
        "head 0.1, q": (0.5, 20.5),
        "head 0.1, key": (1.5, 21.5),
        "head 1.1, q": (1.5, 21.5),
        "head 1.1, key": (2.5, 22.5),
    }


def test_a_menu_and_the_splits_become_panels(run):
    rows = [
        {"step": 20, "split": split, "part": part, "name": name, "norm": len(split + part + name)}
        for split in ("held_out", "train")
        for part in ("a", "bb", "ccc")
        for name in ("x", "yy")
    ]
    bars = {
        "kind": "bars",
        "title": "Norms",
        "x": "name",
        "y": ["norm"],
        "menu": "part",
        "where": {"part": ["bb", "a"]},
    }
    figure = own_figure(run, rows, bars)
    assert figure.titles[1:3] == ["Norms: a, step 20, held_out", "Norms: bb, step 20, train"]
    assert [trace.x for trace in figure.plotly.data] == [(11, 12), (10, 11), (8, 9), (7, 8)]
    assert [bar.get_width() for bar in figure[2].matplotlib.axes[0].patches] == [8, 9]


@pytest.mark.parametrize(("y", "reason"), [("norm", "several rows have the same step"), ("nrm", "no column nrm")])
def test_a_declaration_that_does_not_suit_its_table_says_why(run, y, reason):
    figure = own_figure(run, [{"step": 0, "norm": 1}, {"step": 0, "norm": 2}], {"title": "Norms", "y": [y]})
    with pytest.raises(abrupt.InputError, match=reason):
        figure.save(run.folder / "figure.svg")


def test_names_are_neither_mathematics_nor_markup(run, tmp_path):
    figure = own_figure(run, [{"step": 0, "name": MARKUP, MARKUP: 1.5}])
    assert svg_texts(figure, tmp_path).count(MARKUP) == 3  # the title, the axis and the legend
    layout = figure.plotly.layout
    for text in (layout.annotations[0].text, layout.yaxis.title.text, figure.plotly.data[0].name):
        assert html.unescape(text) == MARKUP and not {"<", "$"} & set(text)


def test_attention_on_a_prompt_keeps_repeated_tokens_apart(analysed, tmp_path):
    model, tokens = analysed.model_at(), torch.tensor([71, 72, 71, 71])
    figure = model.attention_figure(tokens, layer=1)
    assert figure.titles == ["head 1.0", "head 1.1", "head 1.2"] and len(model.attention_figure(tokens).titles) == 12
    pattern = model.run_with_cache(tokens[None])[1]["blocks.1.attn.hook_pattern"][0, 2]
    torch.testing.assert_close(torch.tensor(figure.plotly.data[2].z), pattern)
    assert figure.plotly.layout.xaxis.ticktext == ("71", "72", "71", "71")
    assert svg_texts(figure[0], tmp_path).count("71") == 6
    with pytest.raises(abrupt.InputError, match=r"the layers with attention are \[0, 1, 2, 3\]"):
        model.attention_figure(tokens, layer=4)
    with pytest.raises(abrupt.InputError, match="one sequence of tokens"):
        model.attention_figure(tokens.expand(2, 4))


def test_attention_on_a_text_is_labelled_with_its_words(analysed):
    from tokenizers import Tokenizer, models, pre_tokenizers

    model = analysed.model_at()
    model.tokenizer = Tokenizer(models.WordLevel({"the": 3, "cat": 5}, "the"))
    model.tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    assert model.attention_figure("the cat the", layer=0).plotly.layout.yaxis.ticktext == ("the", "cat", "the")


def test_the_plotting_libraries_are_imported_only_to_draw(analysed, tmp_path):
    script = f"""
import sys, abrupt
figure = abrupt.Run({str(analysed.folder)!r}).figure()
assert not {{"matplotlib", "plotly"}} & set(sys.modules)
figure.save({str(tmp_path / "figure.png")!r})
assert not {{"matplotlib.pyplot", "plotly"}} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
