"""Loads the compiled module, if the PyTorch that is installed is the one that it was built against."""

import importlib
import json
import re
from pathlib import Path

import torch

_built = json.loads((Path(__file__).parent / "build.json").read_text())
__version__: str = _built["abrupt"]


def _load() -> None:
    release = re.split(r"[^\d.]", torch.__version__)[0].rstrip(".")
    cuda = (torch.version.cuda or "").split(".")[0]
    wanted = f"PyTorch {_built['torch']}" + (f" with CUDA {_built['cuda']}" if _built["cuda"] else "")
    refusal = ImportError(
        f"abrupt was built against {wanted}, and does not fit the PyTorch {torch.__version__} that is installed; "
        "build it again with: pip install --force-reinstall --no-deps --no-cache-dir SOURCE"
    )
    if release != _built["torch"] or (_built["cuda"] and cuda != str(_built["cuda"])):
        raise refusal
    try:
        importlib.import_module("abrupt._core")
    except ImportError as error:
        if re.search(r"undefined symbol|lib(torch|c10)", str(error)):  # another build of the same release
            raise refusal from None
        raise


_load()
