"""The notebooks run, and their figures are drawn in a browser."""

import subprocess
import sys

import pytest
from conftest import ROOT


@pytest.mark.parametrize("name", ["demo", "own_loop", "own_model"])
def test_a_notebook_finds_its_drop_and_shows_its_figures(browser, tmp_path, name):
    (tmp_path / "book.ipynb").write_bytes((ROOT / "examples" / f"{name}.ipynb").read_bytes())
    convert = [sys.executable, "-m", "nbconvert", "--execute", "--to=html", "--template=basic", "book.ipynb"]
    subprocess.run([*convert, "--CoalesceStreamsPreprocessor.enabled=True"], cwd=tmp_path, check=True)

    page, errors = browser.new_context(offline=True).new_page(), []
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.goto((tmp_path / "book.html").as_uri(), timeout=120_000)
    assert "plateau_start" in page.inner_text("table")
    assert len(page.frames) > 2
    for frame in page.main_frame.child_frames:
        frame.frame_element().scroll_into_view_if_needed()
        frame.wait_for_selector(".js-plotly-plot svg")
    assert errors == []
