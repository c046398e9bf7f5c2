"""Trains the experiments of the manual's results pages, and rewrites their tables and figures.

Finished runs are reused and stopped ones go on, so repeat the command after an interruption.
"""

import argparse
import re
import subprocess
from pathlib import Path

import explanations
import forecasts
import plateau
import training
from studies import ROOT, Workspace

SECTIONS = {
    section.__name__: (page, section)
    for page, sections in [
        ("results.md", training.SECTIONS),
        ("plateau.md", plateau.SECTIONS + forecasts.SECTIONS),
        ("explain-results.md", explanations.SECTIONS),
    ]
    for section in sections
}


def with_section(page: str, name: str, text: str) -> str:
    """Replaces what stands between the section's two markers."""
    opening, closing = f"<!-- make results: {name} -->", "<!-- end -->"
    pattern = f"{re.escape(opening)}.*?{re.escape(closing)}"
    page, count = re.subn(pattern, lambda _: f"{opening}\n\n{text}\n\n{closing}", page, flags=re.DOTALL)
    if count != 1:
        raise SystemExit(f"the page needs one {opening} with a {closing} after it, but has {count}")
    return page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--command", type=Path, default=ROOT / "build/bin/abrupt", help="the abrupt to train with")
    parser.add_argument("--runs", type=Path, default=ROOT / "runs/results", help="the folder for the studies")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs", help="the folder that holds the pages")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="changes every config")
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]}; choose from {', '.join(SECTIONS)}")

    options.runs.mkdir(parents=True, exist_ok=True)
    workspace = Workspace(options.command.resolve(), options.runs.resolve(), options.docs / "results", options.set)
    for name in options.sections or SECTIONS:
        page_name, section = SECTIONS[name]
        page = options.docs / page_name
        try:
            text = section(workspace)
        except subprocess.CalledProcessError as error:  # the command has said why
            raise SystemExit(error.returncode) from None
        page.write_text(with_section(page.read_text(), name, text))
        print(f"The section {name} of {page} is up to date.", flush=True)


if __name__ == "__main__":
    main()
