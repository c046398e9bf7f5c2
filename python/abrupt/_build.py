"""Loads the compiled module that was built against the installed PyTorch. A wheel may hold several."""

import importlib.machinery
import importlib.util
import json
import re
import sys
from pathlib import Path

import torch


def _load() -> str:
    """Returns the version of abrupt."""
    records = sorted(Path(__file__).parent.glob("compiled/*/build.json"))
    builds = {record.parent: json.loads(record.read_text()) for record in records}
    wanted = [f"PyTorch {b['torch']}" + (f" with CUDA {b['cuda']}" if b["cuda"] else "") for b in builds.values()]
    refusal = ImportError(
        f"abrupt was built against {' and '.join(wanted)}, and does not fit the PyTorch {torch.__version__} that is "
        "installed; build it again with: pip install --force-reinstall --no-deps --no-cache-dir SOURCE"
    )
    release = re.split(r"[^\d.]", torch.__version__)[0].rstrip(".")
    cuda = (torch.version.cuda or "").split(".")[0]
    for folder, build in builds.items():
        spec = importlib.machinery.PathFinder.find_spec("abrupt._core", [str(folder)])
        if not spec or not spec.loader or build["torch"] != release or (build["cuda"] and cuda != str(build["cuda"])):
            continue
        try:
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        except ImportError as error:
            if re.search(r"undefined symbol|lib(torch|c10)", str(error)):  # another build of the same release
                raise refusal from None
            raise
        vars(sys.modules["abrupt"])["_core"] = module
        return str(build["abrupt"])
    raise refusal


__version__ = _load()
