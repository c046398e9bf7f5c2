"""Checks the report's scripts with Biome: the format of each file, and the one script that they are joined into."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
REPORT = ROOT / "src" / "report"
CONFIG = f"--config-path={ROOT / '.ci' / 'biome.json'}"


def joined_files() -> list[Path]:
    """The scripts in the order in which the library joins them."""
    of_methods = sorted(ROOT.glob("src/methods/*/page/*.js"))
    names = re.findall(r'"/(\w+\.js)"|ABRUPT_METHOD_SCRIPTS', (REPORT / "assets.cpp").read_text())
    return [file for name in names for file in ([REPORT / "page" / name] if name else of_methods)]


def findings(files: list[Path]) -> list[str]:
    """What is wrong with the files as one script, in which a name is undefined or unused only if it is so in all."""
    lines = [(file, *numbered) for file in files for numbered in enumerate(file.read_text().splitlines(), 1)]
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "page.mjs").write_text("".join(f"{text}\n" for _, _, text in lines))
        command = ["biome", "lint", CONFIG, "--reporter=gitlab", "--max-diagnostics=none", "page.mjs"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    found = []
    for finding in json.loads(done.stdout or "[]"):
        file, number, _ = lines[finding["location"]["lines"]["begin"] - 1]
        found.append(f"{file.relative_to(ROOT)}:{number}: {finding['description']} [{finding['check_name']}]")
    return found if found or done.returncode == 0 else [done.stderr]


def main() -> int:
    files = joined_files()
    left_out = sorted(set((REPORT / "page").glob("*.js")) - set(files))
    problems = [f"{file.relative_to(ROOT)}: assets.cpp leaves it out" for file in left_out] + findings(files)
    print(*problems, f"biome: {len(problems)} problems in {len(files)} scripts", sep="\n", flush=True)
    is_formatted = subprocess.run(["biome", "format", CONFIG, *map(str, files)], cwd=ROOT).returncode == 0
    return 0 if is_formatted and not problems else 1


if __name__ == "__main__":
    sys.exit(main())
