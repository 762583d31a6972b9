"""Finds the CUDA GPUs that this build of torch can train on."""

import re

import torch

from mce.errors import InputError


def usable_gpus() -> int:
    """Count the CUDA GPUs that torch can train on, without taking any of their memory.

    A CPU-only build and a driver that is too old give none. A card for which the build has no
    kernels is left out, although `torch.cuda.is_available()` is true for it.
    """
    return len(_usable_indices())


def choose_device(device: str | torch.device | None) -> torch.device:
    """Return the given device, or else a usable GPU, or else the CPU."""
    if device is not None:
        if torch.device(device).type == "mps":
            raise InputError(
                "The trainer needs float64, which MPS lacks. Pass device='cpu', or train on MPS "
                "with mce.MCEHead in your own loop."
            )
        return torch.device(device)
    usable = _usable_indices()
    if not usable:
        return torch.device("cpu")
    # Plain "cuda" is the current GPU, which each process of a distributed job sets for itself.
    return torch.device("cuda" if torch.cuda.current_device() in usable else f"cuda:{usable[0]}")


def _usable_indices() -> list[int]:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [index for index in range(count) if torch.version.hip or _has_kernels(index)]


def _has_kernels(index: int) -> bool:
    """Binary code (sm) runs on later cards of its generation, and PTX (compute) on all later ones.

    Code with the suffix `a` runs only on the card that it was built for.
    """
    card = torch.cuda.get_device_capability(index)
    targets = re.findall(r"(sm|compute)_(\d+)(\d)(a?)", " ".join(torch.cuda.get_arch_list()))
    for kind, major, minor, exact in targets:
        built = (int(major), int(minor))
        if built == card or (built < card and not exact and (kind != "sm" or built[0] == card[0])):
            return True
    return False
