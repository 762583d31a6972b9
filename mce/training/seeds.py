"""Provides named random streams.

Each is a function of the seed and the step, so none has state to save.
"""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def derive(seed: int, stream: str, *position: int) -> int:
    """Derive a 63-bit seed for one place in one stream."""
    name = "/".join([str(seed), stream, *map(str, position)])
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) >> 1


def generator(seed: int, stream: str, *position: int) -> np.random.RandomState:
    """Seed NumPy's legacy generator, because its output is the same in every NumPy release."""
    return np.random.RandomState(divmod(derive(seed, stream, *position), 2**32))


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch, NumPy and `random` inside the block, and leave the caller's state as it was."""
    gpus = [device] if device is not None and device.type == "cuda" else []
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
