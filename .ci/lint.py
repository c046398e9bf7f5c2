"""Runs the formatters' checks, the linters and the type checker over a finished build."""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lint_assertions
import lint_javascript
import lint_layers

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "abrupt" / "clang-tidy"


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True)


def tracked(*patterns: str) -> list[str]:
    return output("git", "ls-files", *patterns).splitlines()


def fingerprint(entry: dict[str, str], settings: str) -> str:
    """Changes with a file's flags and with any of the project's files that it includes."""
    built = os.path.relpath(BUILD / entry["output"], BUILD)
    listed = output("ninja", "-C", BUILD, "-t", "deps", built).splitlines()[1:]
    inputs = {Path(os.path.normpath(BUILD / line.strip())) for line in listed if line.strip()} | {Path(entry["file"])}
    digest = hashlib.sha256((settings + entry["command"].replace(str(ROOT), "")).encode())
    for path in sorted(inputs):
        if path.is_relative_to(ROOT) and path.relative_to(ROOT).parts[0] not in (".env", "build"):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def for_clang(command: str) -> str:
    """Clang knows neither GCC's precompiled header nor its register allocator."""
    return re.sub(r"-Winvalid-pch -include \S+|-fira-region=\S+", "", command)


def precompiled_header(entry: dict[str, str]) -> str | None:
    found = re.search(r"-Winvalid-pch -include (\S+)", entry["command"])
    return found[1] if found else None


def precompile(header: str, entry: dict[str, str]) -> None:
    """Compiles the header for Clang, with the flags of a unit that includes it. That halves clang-tidy's time."""
    compiler, *flags = shlex.split(for_clang(entry["command"]).partition(" -o ")[0])
    as_compiler = ["--driver-mode=g++", "--no-default-config", f"--target={output(compiler, '-dumpmachine').strip()}"]
    output(
        "clang", *as_compiler, *flags, "-w", "-fpch-instantiate-templates", "-xc++-header", header, f"-o{header}.pch"
    )


def passes_clang_tidy(entry: dict[str, str], mark: Path) -> bool:
    command = for_clang(entry["command"])
    if header := precompiled_header(entry):
        command += f" -include-pch {header}.pch"
    with tempfile.TemporaryDirectory() as database:  # one each, as a file may be built with several flag sets
        Path(database, "compile_commands.json").write_text(json.dumps([entry | {"command": command}]))
        tidy = ["clang-tidy", "--quiet", "-p", database, "--extra-arg=-w", entry["file"]]
        done = subprocess.run(tidy, capture_output=True, text=True)
    if done.returncode == 0:
        mark.touch()
    else:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def clang_tidy() -> bool:
    """Checks each folder as the unit that the build makes of it. Those that passed with the same inputs are skipped."""
    settings = output("clang-tidy", "--version") + (ROOT / ".clang-tidy").read_text()
    sources = {str(ROOT / name) for name in tracked("*.cpp")}
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    entries = [entry for entry in commands if entry["file"] in sources or Path(entry["file"]).parent.name == "Unity"]
    PASSED.mkdir(parents=True, exist_ok=True)
    marks = [PASSED / fingerprint(entry, settings) for entry in entries]
    unchecked = {mark: entry for mark, entry in zip(marks, entries, strict=True) if not mark.exists()}
    headers = {header: entry for entry in unchecked.values() if (header := precompiled_header(entry))}

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(precompile, headers, headers.values()))
        failures = list(pool.map(passes_clang_tidy, unchecked.values(), unchecked)).count(False)
    print(f"clang-tidy: {len(entries) - failures} of {len(entries)} units are clean")
    return failures == 0


def main() -> int:
    commands = [
        ["clang-format", "--dry-run", "--Werror", *tracked("*.cpp", "*.hpp", "*.cu", "*.cuh")],
        ["ruff", "format", "--check", *tracked("*.py", "*.pyi", "*.ipynb")],
        ["ruff", "check", *tracked("*.py", "*.pyi", "*.ipynb")],
        ["mypy", *tracked("*.py", ":!tests/")],
    ]
    results = [subprocess.run(command, cwd=ROOT).returncode == 0 for command in commands]
    results += [lint.main() == 0 for lint in (lint_assertions, lint_javascript, lint_layers)]
    return 0 if all([*results, clang_tidy()]) else 1


if __name__ == "__main__":
    sys.exit(main())
