"""Runs the formatters' checks, the linters and the type checker over a finished build."""

import hashlib
import json
import os
import re
import subprocess
import sys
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


def clang_tidy() -> bool:
    """Checks each folder as the unit that the build makes of it. Those that passed with the same inputs are skipped."""
    settings = output("clang-tidy", "--version") + (ROOT / ".clang-tidy").read_text()
    sources = {str(ROOT / name) for name in tracked("*.cpp")}
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    entries = [entry for entry in commands if entry["file"] in sources or Path(entry["file"]).parent.name == "Unity"]
    PASSED.mkdir(parents=True, exist_ok=True)

    def check(numbered: tuple[int, dict[str, str]]) -> bool:
        number, entry = numbered
        mark = PASSED / fingerprint(entry, settings)
        if mark.exists():
            return True
        # Clang knows neither GCC's precompiled header nor its register allocator.
        # A database each, as a file may be built with several flag sets.
        database = BUILD / "lint" / str(number)
        database.mkdir(parents=True, exist_ok=True)
        command = re.sub(r"-Winvalid-pch -include \S+|-fira-region=\S+", "", entry["command"])
        (database / "compile_commands.json").write_text(json.dumps([entry | {"command": command}]))
        tidy = ["clang-tidy", "--quiet", "-p", str(database), "--extra-arg=-w", entry["file"]]
        done = subprocess.run(tidy, capture_output=True, text=True)
        if done.returncode == 0:
            mark.touch()
        else:
            print(done.stdout + done.stderr, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, enumerate(entries)))
    print(f"clang-tidy: {sum(results)} of {len(results)} units are clean")
    return all(results)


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
