"""Mixed Capacity Ensembles: train models that ignore dataset shortcuts."""

from importlib import import_module
from typing import TYPE_CHECKING

from mce.errors import DivergedError, InputError, RunError

if TYPE_CHECKING:
    from mce.api import ablate, audit, auto, load, open_study, sweep, train
    from mce.core.loss import MCELoss
    from mce.metrics.own import make_metric
    from mce.training.batch_sampler import StratifiedBatchSampler
    from mce.training.head import MCEHead
    from mce.training.trainer import Trainer

__all__ = [
    "DivergedError",
    "InputError",
    "MCEHead",
    "MCELoss",
    "RunError",
    "StratifiedBatchSampler",
    "Trainer",
    "ablate",
    "audit",
    "auto",
    "load",
    "make_metric",
    "open_study",
    "sweep",
    "train",
]

# Loaded on first use, so that `mce --help` does not wait for torch.
_LAZY = {
    "make_metric": "mce.metrics.own",
    "MCELoss": "mce.core.loss",
    "MCEHead": "mce.training.head",
    "StratifiedBatchSampler": "mce.training.batch_sampler",
    "Trainer": "mce.training.trainer",
    **dict.fromkeys(["ablate", "audit", "auto", "sweep", "train"], "mce.api"),
    **dict.fromkeys(["load", "open_study"], "mce.api"),
}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module 'mce' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return __all__
