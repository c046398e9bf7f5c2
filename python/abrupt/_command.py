"""The `abrupt` command, run by Python."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import cloudpickle

from abrupt import _core, _workers
from abrupt._registry import refresh_analyses
from abrupt._values import SHIPPED

BAD_INPUT = 2


def _load_plugin(file: Path) -> None:
    """Runs the file as a module, which can import its neighbours as a script can."""
    module = ModuleType(f"abrupt_plugin_{file.stem.replace('.', '_')}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    sys.path.append(str(file.parent))
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    cloudpickle.register_pickle_by_value(module)  # a sweep's workers cannot import it


def cli(arguments: Sequence[str] | None = None) -> int:
    """The whole command, with the registered types and those of any `--plugin FILE.py`. Returns its status."""
    parser = argparse.ArgumentParser(prog="abrupt", add_help=False, allow_abbrev=False)
    parser.add_argument("--plugin", action="append", type=Path, default=[], metavar="FILE.py")
    own, words = parser.parse_known_args(
        [os.fspath(word) for word in (sys.argv[1:] if arguments is None else arguments)]
    )
    for file in own.plugin:
        if not file.is_file():
            print(f"error: there is no plugin {file}", file=sys.stderr)
            return BAD_INPUT
        _load_plugin(file.absolute())
    refresh_analyses()
    if words[:1] in (["sweep"], ["explain"]):
        _workers.prepare()
    sys.stdout.flush()
    return _core.cli([os.fsencode(word) for word in words], SHIPPED)
