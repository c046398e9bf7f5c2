"""Builds one wheel for this Python that serves several releases of PyTorch, and needs no compiler to install.

LibTorch's C++ interface changes with each release, so the wheel holds one compiled module for each.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENTS = ROOT / "build/wheel"
# PyTorch has loaded these before the module is imported, so the wheel must not bring copies.
LOADED_BY_PYTORCH = ["libtorch*", "libc10*", "libgomp*"]


def run(*command: object, **variables: str) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, env=os.environ | variables).stdout


def environment_with(name: str, *packages: str) -> Path:
    """The Python of a virtual environment with these packages, which is kept for the next build."""
    python = ENVIRONMENTS / f"{sys.implementation.cache_tag}-{name}/bin/python"
    run(sys.executable, "-m", "venv", python.parents[1])
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", *packages)
    return python


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def published_versions(python: Path) -> list[str]:
    """Those of PyTorch on PyPI, the oldest first."""
    listed = re.findall(r"\b\d+\.\d+\.\d+\b", run(python, "-m", "pip", "index", "versions", "torch"))
    return sorted(set(listed), key=numbers)


def two_newest_releases(versions: list[str]) -> list[str]:
    """The last patch version of each of the two newest minor releases."""
    return list({numbers(version)[:2]: version for version in versions}.values())[-2:]


def requirement(releases: list[str], versions: list[str]) -> str:
    """Admits exactly these releases among the published versions, since a requirement cannot say "or"."""
    oldest, newest = releases[0], releases[-1]
    between = [v for v in versions if numbers(oldest) < numbers(v) < numbers(newest) and v not in releases]
    return ",".join([f"torch>={oldest}", f"<={newest}", *(f"!={version}" for version in between)])


def build(release: str, folder: Path) -> Path:
    """A wheel for one release. It leaves out what would tie it to this machine: MPI's path and our CUDA kernels."""
    print(f"Building against PyTorch {release}", flush=True)
    python = environment_with(f"torch-{release}", f"torch=={release}")
    without_mpi = "--config-settings=cmake.define.ABRUPT_USE_MPI=OFF"
    run(python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, without_mpi, ROOT, ABRUPT_CUDA="0")
    return next(folder.glob("*.whl"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", nargs="+", metavar="VERSION", help="default: the two newest releases on PyPI")
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="the folder for the wheel")
    options = parser.parse_args()
    tools = environment_with("tools", "auditwheel", "patchelf", "wheel")
    versions = published_versions(tools)
    releases = sorted(options.torch or two_newest_releases(versions), key=numbers)

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for release in releases:
            run(tools, "-m", "wheel", "unpack", "--dest", scratch / "joined", build(release, scratch / release))
        [joined] = (scratch / "joined").iterdir()
        [metadata] = joined.glob("*.dist-info/METADATA")
        any_of_them = f"Requires-Dist: {requirement(releases, versions)}"
        metadata.write_text(re.sub(r"Requires-Dist: torch==\S+", any_of_them, metadata.read_text()))
        run(tools, "-m", "wheel", "pack", "--dest-dir", scratch, joined)

        # auditwheel tags the wheel with the oldest Linux that it runs on.
        excluded = [f"--exclude={library}" for library in LOADED_BY_PYTORCH]
        repair = [tools, "-m", "auditwheel", "repair", *excluded, "--wheel-dir", options.out, *scratch.glob("*.whl")]
        run(*repair, PATH=f"{tools.parent}{os.pathsep}{os.environ['PATH']}")
    print(f"The wheel for PyTorch {' and '.join(releases)} is in {options.out}")


if __name__ == "__main__":
    main()
