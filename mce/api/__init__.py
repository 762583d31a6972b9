"""The commands as functions. Nothing here loads torch before one of them is called."""

from mce.api.functions import ablate, audit, auto, load, open_study, sweep, train

__all__ = ["ablate", "audit", "auto", "load", "open_study", "sweep", "train"]
