"""The manual's commands and snippets run, in the order of each page, on tiny versions of the shipped configs."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
from conftest import BIN, ROOT, code_blocks

TINY_MODEL = {"model.width": 8, "model.heads": 4, "model.mlp_width": 8}
TINY_BATCHES = {"train.batch_size": 4, "train.eval_size": 16}
SHRUNK = {
    "quick": TINY_MODEL | TINY_BATCHES | {"train.steps": 800, "train.eval_every": 100},
    "cpu/scaled": TINY_MODEL | TINY_BATCHES | {"train.steps": 20},
    "cpu/markov_chain": {"train.steps": 1000, "train.eval_size": 32},
    "cpu/fip": {"train.steps": 20, "task.rows": 200},
    "lm/small": {"model.width": 8, "train.steps": 2} | TINY_BATCHES,
}
# Each pattern marks the blocks that cannot run here, or, among commands, the lines.
LEFT_OUT = {
    r"^(make|pip|cmake|export|mpirun|srun|ABRUPT_TEST_TEXT|/tmp/examples)\b": "it installs, builds or launches",
    r"EleutherAI|distilgpt2|TOKENIZER|trainer_output|runs/(series|imported)|resume runs/book": "it needs a download",
    r"configs/paper|runs/seven": "it trains for many minutes",
    r"abrupt[ .](zoom|explain)": "it needs a run of full size that drops, and has tests of its own",
}
GIVEN_TO_ONE_PAGE = {
    "own-model.md": "with abrupt.Recorder('runs/own', module) as own: own.log(0, loss=1); own.checkpoint(0)",
    "robust-regression.md": "y = y[:, 0]",
}
# The pages of results are remade by their own commands, at full size.
NOT_HOW_TO = re.compile(r"results|performance|building|gpu")
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if not NOT_HOW_TO.search(page.name)]


def can_run(code):
    return not any(re.search(pattern, code) for pattern in LEFT_OUT)


def commands(page):
    lines = []
    for language, code in code_blocks(page, "sh", "console"):
        code = code.replace("\\\n", " ")
        lines += re.findall(r"^\$ (.*)", code, re.MULTILINE) if language == "console" else code.splitlines()
    return [re.sub(r"--seeds (\d)-\d+", r"--seeds \1-5", line) for line in lines if can_run(line)]


def snippets(page):
    return [code for _, code in code_blocks(page, "python") if can_run(code)]


def write_tiny_configs(folder):
    shutil.copytree(ROOT / "configs", folder)
    for name, changes in SHRUNK.items():
        path = folder / f"{name}.json"
        config = {"extends": path.rename(path.with_suffix(".full")).name, "threads": 1}
        for key, value in changes.items():
            section, _, member = key.partition(".")
            config.setdefault(section, {})[member] = value
        path.write_text(json.dumps(config))


def write_readers_files(folder):
    """The files that the pages take the reader to have."""
    generator = np.random.default_rng(0)

    def write_table(name, *columns, rows=60, **options):
        values = generator.normal(size=(rows, len(columns))).cumsum(1)
        pandas.DataFrame(values, columns=columns).to_csv(folder / name, index=False, **options)

    write_table("farm.csv", "rain", "soil", "harvest", "price")
    write_table("houses.csv", "address", "rooms", "price")
    write_table("survey.tsv", "name", "age", "income", sep="\t", decimal=",")
    for name in ["before.csv", "after.csv", "cells.csv", "pixels.csv"]:
        write_table(name, "x", "y")
    (folder / "graph.json").write_text(json.dumps([["rain", "soil"], ["soil", "harvest"]]))
    (folder / "book.txt").write_text("a small text. " * 5000)

    rows = [{"step": step, "loss": 2.0 if step < 60 else 0.5} for step in range(100)]
    (folder / "log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "trainer_state.json").write_text(json.dumps({"log_history": rows}))
    (folder / "train.log").write_text("".join("step {step} loss {loss}\n".format(**row) for row in rows))
    (folder / "darknet.log").write_text("".join("{step}: {loss},\n".format(**row) for row in rows))
    pandas.DataFrame(rows).rename(columns={"loss": "val/accuracy"}).to_csv(folder / "wandb_export.csv", index=False)


@pytest.fixture(scope="module")
def readers_folder(abrupt, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    write_tiny_configs(folder / "configs")
    write_readers_files(folder)
    abrupt("train", "configs/quick.json", "--out=runs/quick", cwd=folder)
    abrupt("train", "configs/quick.json", "--out=runs/seed-1", "--set=seed=1", cwd=folder)
    abrupt("train", "configs/cpu/markov_chain.json", "--out=runs/markov", "--set=train.steps=20", cwd=folder)
    abrupt("analyze", "runs/quick", "probes", "ablation", "logit_lens", "--steps=0,500,800", cwd=folder)
    abrupt("eval", "runs/quick", "--record=blocks.*.hook_resid_pre", "--out=states.safetensors", cwd=folder)
    for name in ["adam", "swan", "fork"]:
        shutil.copytree(folder / "runs/seed-1", folder / "runs" / name)
    shutil.copytree(folder / "runs/quick/tensorboard", folder / "tensorboard")
    return folder


@pytest.fixture
def own_copy(readers_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(readers_folder, tmp_path / "reader"))


def run_as_reader(*command):
    path = os.pathsep.join([str(BIN), str(BIN / "manual"), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "OMP_NUM_THREADS": "1"}
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_a_pages_commands_run(page, own_copy):
    lines = commands(page)
    if any("--out runs/markov" in line for line in lines):
        shutil.rmtree("runs/markov")
    for line in lines:
        done = run_as_reader("bash", "-c", line)
        assert done.returncode == 0, f"{line}\n{done.stderr}"


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=lambda page: page.name)
def test_a_pages_python_snippets_run(page, own_copy):
    given = Path(__file__).with_name("readers_variables.py").read_text()
    Path("page.py").write_text("\n".join([given, GIVEN_TO_ONE_PAGE.get(page.name, ""), *snippets(page)]))
    done = run_as_reader(sys.executable, "page.py")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", [page for page in PAGES if code_blocks(page, "cpp")], ids=lambda page: page.name)
def test_a_pages_cpp_snippets_run(page, own_copy):
    program = (ROOT / "tests/manual/snippets.cpp").read_text()
    for number, _ in enumerate(code_blocks(page, "cpp"), 1):
        assert f'#include "{page.stem}-{number}.inc"' in program
    if any(line.startswith("mine ") for line in commands(page)):
        return  # the page's commands run what its snippets register
    shutil.rmtree("runs/seed-1")  # which a snippet trains
    done = run_as_reader("mine", page.name)
    assert done.returncode == 0, done.stderr
