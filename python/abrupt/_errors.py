"""What the package raises, and how it warns."""

import inspect
import warnings
from pathlib import Path


class Error(RuntimeError):
    """What the library raises."""


class InputError(Error, ValueError):
    """An error that you mend by changing a config, a file or an argument."""


class Diverged(Error):
    """The loss stopped being finite. The run's folder holds all that came before."""


class AbruptWarning(UserWarning):
    """What you should know, and the work can go on after."""


def warn(message: str) -> None:
    """Warns at the user's own line, however deep in the package this is called."""
    frame, level = inspect.currentframe(), 1
    while frame and Path(frame.f_code.co_filename).parent == Path(__file__).parent:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, AbruptWarning, stacklevel=level)
