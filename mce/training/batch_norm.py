"""Synchronises batch norm over all workers' examples, for as long as a training lasts."""

import contextlib
import importlib
from collections.abc import Iterator

from torch import nn


@contextlib.contextmanager
def synchronised(network: nn.Module) -> Iterator[None]:
    """Put synchronised layers in, and the user's own back afterwards. They share their tensors."""
    replaced = []
    for parent in list(network.modules()):
        for name, layer in list(parent.named_children()):
            substitute = _synchronised_layer(layer)
            if substitute is not None:
                replaced.append((parent, name, layer))
                parent.add_module(name, substitute)
    try:
        yield
    finally:
        for parent, name, layer in replaced:
            layer.train(parent.get_submodule(name).training)
            parent.add_module(name, layer)


def _synchronised_layer(layer: nn.Module) -> nn.Module | None:
    """Return a synchronised substitute, or None if that would drop a subclass's `forward`."""
    forward = getattr(type(layer), "forward", None)
    if forward is nn.BatchNorm2d.forward:  # also BatchNorm1d's and BatchNorm3d's
        return nn.SyncBatchNorm.convert_sync_batchnorm(layer)
    if any(kind.__module__.startswith("timm.") for kind in type(layer).__mro__):
        timm_layers = importlib.import_module("timm.layers")
        if forward is timm_layers.BatchNormAct2d.forward:
            with_activation: nn.Module = timm_layers.convert_sync_batchnorm(layer)
            return with_activation
    return None
