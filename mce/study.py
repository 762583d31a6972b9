"""The designs that a study script declares."""

from mce.designs.ablate import Ablation
from mce.designs.sweep import Sweep

__all__ = ["Ablation", "Sweep"]
