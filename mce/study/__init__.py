"""What to run, the store of finished runs, selection and statistics."""

from mce.study.declaration import Ablation, Sweep

__all__ = ["Ablation", "Sweep"]
