"""The global random generators, lent to a user's code under a seed of ours."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

lock = threading.RLock()
"""Held through each forward pass of a module, since runs that train together share PyTorch's global state."""


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seeds PyTorch's, NumPy's and Python's generators, and afterwards leaves them as they were."""
    generators = [torch.default_generator]
    if device is not None and device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    with lock:
        states = [generator.get_state() for generator in generators]
        of_python, of_numpy = random.getstate(), np.random.get_state()
        for generator in generators:
            generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        with lock:
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)
            random.setstate(of_python)
            np.random.set_state(of_numpy)
