"""`make results` writes the page's tables from the studies that it trains, and trains nothing twice."""

import json
import shutil
import subprocess
import sys

import numpy as np
from conftest import ROOT


def test_a_section_is_remade_from_its_runs_and_the_rest_of_the_page_stays(abrupt, tmp_path):
    page = shutil.copy(ROOT / "docs/results.md", tmp_path / "results.md")
    head, _, rest = page.read_text().partition("<!-- make results: optimizers -->")
    tail = rest.partition("<!-- end -->")[2]
    folders = ["--command", abrupt.path, "--runs", tmp_path / "runs", "--docs", tmp_path]
    tiny = ["--set=train.steps=2", "--set=train.batch_size=2", "--set=train.eval_size=8"]
    make = [sys.executable, ROOT / "scripts/results/make.py", "optimizers", *folders, *tiny]

    subprocess.run(make, check=True, capture_output=True)
    text = page.read_text()
    assert text.startswith(head) and text.endswith(tail)
    logs = sorted(tmp_path.glob("runs/cpu/optimizers/adam,*/metrics.jsonl"))
    losses = [json.loads(log.read_text().splitlines()[-1])["loss_masked"] for log in logs]
    assert f"| Adam | 0.003 | 0 of 5 | – | {np.mean(losses):.3f} ± {np.std(losses, ddof=1):.3f} |" in text
    assert "Muon" in (tmp_path / "results/optimizers.svg").read_text()

    written = [log.stat().st_mtime_ns for log in logs]
    subprocess.run(make, check=True, capture_output=True)
    assert page.read_text() == text
    assert [log.stat().st_mtime_ns for log in logs] == written
