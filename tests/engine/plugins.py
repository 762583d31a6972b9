"""A task and a method that show where they ran."""

import dataclasses
import os

import ray
import torch

from mce.methods.mce import MCE
from mce.tasks.base import BiasModel
from tests.toy import Toy


class Derived(Toy):
    """Its bias-only model learns nothing, and notes the node that it ran on."""

    def source(self, preset, path):
        return dataclasses.replace(super().source(preset, "derived"), derives=True)

    def derive(self, splits, recipe, fit):
        log_q = {name: torch.full((len(table), 2), 0.5).log() for name, table in splits.items()}
        return BiasModel(log_q, {}, [f"derived on {ray.get_runtime_context().get_node_id()}"])


class NamesItsProcess(Toy):
    def metrics(self, predictions):
        """The first worker scores a run as it stores it."""
        return super().metrics(predictions) | {"process": os.getpid()}


class CrashesOnOneWorker(MCE):
    def loss(self, outputs, targets):
        if torch.distributed.is_initialized() and torch.distributed.get_rank() == 1:
            raise KeyError("only here")
        return super().loss(outputs, targets)
