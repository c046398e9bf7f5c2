"""The `abrupt` command, run by Python."""

import os
import sys
from collections.abc import Sequence

from abrupt import _core, _workers
from abrupt._values import SHIPPED


def cli(arguments: Sequence[str] | None = None) -> int:
    """The whole command, with the tasks that have been registered. Returns its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["sweep"]:
        _workers.prepare()
    sys.stdout.flush()
    return _core.cli([os.fsencode(word) for word in words], SHIPPED)
