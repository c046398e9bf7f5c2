"""Checks the direction of includes: a folder includes only those before it, and nothing includes a guest."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAYERS = [
    *("core", "io", "curves", "solvers", "ops", "model", "tasks", "optim", "config"),
    *("signals", "run", "train", "analysis", "study", "report"),
]
# The manual of a release gave these paths, so the headers stay outside the folders of the guests that they belong to.
OWNERS = {
    "abrupt/solvers/robust_regression.hpp": "methods/regression",
    "abrupt/solvers/transport.hpp": "methods/transport",
}
# Likewise, this header declares the analyses of matrix completion beside the general ones.
ALLOWED = {("abrupt/analysis/analyses.hpp", "matrix_completion")}


def folder_of(name: str) -> str:
    """The layer or the guest of a file, named as an include would name it. Empty for one above them all."""
    parts = OWNERS.get(name, name.removeprefix("abrupt/").rpartition("/")[0]).split("/")
    return "/".join(parts[:2]) if parts[0] == "methods" else parts[0]


def may_include(folder: str, included: str) -> bool:
    if folder in ("", included):
        return True
    return included in (LAYERS[: LAYERS.index(folder)] if folder in LAYERS else LAYERS)


def faults(root: Path) -> list[str]:
    found = []
    for top in (root / "include", root / "src"):
        for file in sorted(path for suffix in ("cpp", "hpp", "cu", "cuh") for path in top.rglob(f"*.{suffix}")):
            name = file.relative_to(top).as_posix()
            for header in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
                if not may_include(folder_of(name), folder_of(header)) and (name, folder_of(header)) not in ALLOWED:
                    found.append(f"{file.relative_to(root)}: {folder_of(name)} must not include {header}")
    return found


def main(root: Path = ROOT) -> int:
    found = faults(root)
    print(*found, f"layers: {len(found)} includes go the wrong way", sep="\n", flush=True)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
