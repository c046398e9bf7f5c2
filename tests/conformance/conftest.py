"""Fixtures that drive the built command. ABRUPT_BIN names its folder, and ABRUPT_TEST_DEVICE the device to train on."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("ABRUPT_BIN", ROOT / "build" / "bin"))

# No size is a multiple of a vector, and the weights are large enough for attention to be far from flat.
TINY = {
    "device": os.environ.get("ABRUPT_TEST_DEVICE", "cpu"),
    "threads": 1,
    "task": {"type": "matrix_completion", "rows": 3, "columns": 5, "rank": 2},
    "model": {"type": "bert", "width": 18, "layers": 2, "heads": 3, "mlp_width": 37, "init_std": 0.2},
    "optimizer": {"type": "adam", "learning_rate": 1e-2},
    "train": {"steps": 20, "batch_size": 11, "eval_every": 5, "eval_size": 37, "checkpoint_every": 10},
}
VOCABULARY = 23  # of `text`
HOSTILE = '<!--<script></script><img src="x" onerror="alert(1)"><a href="x">a</a> <b>&amp; %{x} $x$'


def philox(seed, stream, step, example):
    """The generator of one example's random numbers, as the manual gives it."""
    name = 0xCBF29CE484222325
    for byte in stream.encode():
        name = (name ^ byte) * 0x100000001B3 % 2**64
    key, counter = np.array([seed, name], np.uint64), np.array([0, 0, example, step], np.uint64)
    return np.random.Philox(key=key, counter=counter)


def code_blocks(page, *languages):
    """The language and the code of a Markdown page's fenced blocks."""
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in found if language in languages]


class Command:
    def __init__(self, config):
        self.path = BIN / "abrupt"
        self.config = config

    def __call__(self, *arguments, status=0, **options):
        """Runs the command, checks its exit status, and returns the finished process."""
        done = subprocess.run([self.path, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
        assert done.returncode == status, done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def training(self, folder, changes=None):
        """The arguments that train the tiny config, with `changes` such as {"train.steps": 3}."""
        sets = [f"--set={key}={json.dumps(value)}" for key, value in (changes or {}).items()]
        return ["train", str(self.config), "--out", str(folder), *sets]

    def train(self, folder, changes=None):
        self(*self.training(folder, changes))
        return folder


@pytest.fixture(scope="session")
def abrupt(tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "tiny.json"
    config.write_text(json.dumps(TINY, indent=2))
    return Command(config)


@pytest.fixture(scope="session")
def tiny_run(abrupt, tmp_path_factory):
    """A finished run of the tiny config, shared by all tests: copy it before changing it."""
    return abrupt.train(tmp_path_factory.mktemp("runs") / "tiny")


@pytest.fixture(scope="session")
def text(tmp_path_factory):
    """The changes that give a run a small text."""
    path = tmp_path_factory.mktemp("text") / "text.bin"
    np.random.default_rng(0).integers(0, VOCABULARY, 2000).astype("<u2").tofile(path)
    return {"task.path": str(path), "task.sequence_length": 11, "device": TINY["device"], "threads": 1}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("neither chromium nor google-chrome is on the PATH")
    from playwright.sync_api import sync_playwright  # not every machine that runs the other tests has it

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a report. The test fails if it logs anything, throws, opens a dialog or asks for another file."""
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 800})
    context.set_default_timeout(120_000)
    problems = []

    def visit(file):
        page = context.new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on(
            "request",
            lambda asked: (
                asked.is_navigation_request() or asked.url[:5] in ("data:", "blob:") or problems.append(asked.url)
            ),
        )
        page.goto(file.as_uri())
        assert problems == []
        page.wait_for_selector("main[aria-busy=false]")
        return page

    yield visit
    context.close()
    assert problems == []
