"""The `abrupt` command, run by Python."""

import os
import sys
from collections.abc import Sequence

from abrupt import _core, _workers
from abrupt._values import find_file

TAKE_A_CONFIG = ("train", "bench", "sweep", "import")


def _with_shipped_config(argument: str) -> str:
    prefix = "--config=" if argument.startswith("--config=") else ""
    found = prefix + find_file(argument.removeprefix(prefix))
    if found != argument:
        print(f"Using {found.removeprefix(prefix)}", file=sys.stderr)
    return found


def cli(arguments: Sequence[str] | None = None) -> int:
    """The whole command, with the tasks that have been registered. Returns its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words and words[0] in TAKE_A_CONFIG:
        words[1:] = map(_with_shipped_config, words[1:])
    if words[:1] == ["sweep"]:
        _workers.prepare()
    sys.stdout.flush()
    return _core.cli([os.fsencode(word) for word in words])
