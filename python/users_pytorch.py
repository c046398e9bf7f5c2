"""Finds the PyTorch that the package is to be built against: the user's own, which a build in isolation cannot import.

scikit-build-core asks it for the wheel's requirements. CMake runs it, and reads what it prints.
"""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

OLDEST = (2, 10)
PROBE = """
import json, sys, torch
print(json.dumps({"folder": torch.__path__[0], "prefix": sys.base_prefix, "version": torch.__version__,
                  "cuda": torch.version.cuda, "sees_gpu": torch.cuda.is_available(),
                  "python": sys.implementation.cache_tag}))
"""


def interpreters() -> list[list[str]]:
    # pip hides the user's packages through variables that -E ignores. Other installers make an environment of their
    # own, which leaves the activated one.
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return [[sys.executable], [sys.executable, "-E"], *([[f"{active}/bin/python", "-E"]] if active else [])]


@functools.cache
def find() -> dict[str, Any] | None:
    for interpreter in interpreters():
        if not shutil.which(interpreter[0]):
            continue
        done = subprocess.run([*interpreter, "-c", PROBE], capture_output=True, text=True)
        if done.returncode != 0:
            continue
        found: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
        if found["python"] != sys.implementation.cache_tag:
            continue
        if tuple(map(int, found["version"].split(".")[:2])) < OLDEST:
            sys.exit(f"abrupt needs PyTorch {OLDEST[0]}.{OLDEST[1]} or later, but {found['version']} is installed")
        return found
    return None


def why_no_cuda(pytorch: Mapping[str, Any]) -> str:
    """Empty if our own CUDA kernels can be built. Without them a GPU runs LibTorch's."""
    if not pytorch["cuda"]:
        return "this PyTorch has no CUDA"
    if os.environ.get("ABRUPT_CUDA") == "0":
        return "ABRUPT_CUDA is 0"
    if not pytorch["sees_gpu"] and not os.environ.get("TORCH_CUDA_ARCH_LIST"):
        return "there is no GPU here, and no TORCH_CUDA_ARCH_LIST names one"
    nvcc, major = shutil.which("nvcc"), pytorch["cuda"].split(".")[0]
    if not nvcc or f"release {major}." not in subprocess.check_output([nvcc, "--version"], text=True):
        return f"the nvcc of CUDA {major} is not on the PATH"
    return ""


def get_requires_for_dynamic_metadata(settings: Mapping[str, Any]) -> list[str]:
    return [] if find() else [f"torch>={OLDEST[0]}.{OLDEST[1]}"]


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    """A wheel works only with the release of PyTorch that it was built against, and says so."""
    pytorch = find()
    version = re.findall(r"project\(abrupt VERSION (\S+)", Path("CMakeLists.txt").read_text())[0]
    pin = f"torch=={pytorch['version'].split('+')[0]}" if pytorch else "torch"
    return {"version": version, "dependencies": [pin, *settings["others"]]}


if __name__ == "__main__":
    installed = find() or sys.exit("abrupt is built against PyTorch, but found none: pip install torch")
    print(json.dumps(installed | {"why_no_cuda": why_no_cuda(installed)}))
