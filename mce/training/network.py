"""The user's models as one module that returns both heads' logits."""

import copy
import functools
import inspect
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from mce.errors import InputError
from mce.methods.base import Outputs, Stage


class Network(nn.Module):
    """Two models, or (with `low` None) one that returns `(high, low)` or `(high, low, features)`.

    Unless the model returns them, features are the input of the high model's last `nn.Linear`.
    """

    def __init__(self, high: nn.Module, low: nn.Module | None, features: bool) -> None:
        super().__init__()
        self.high, self.low, self.features = high, low, features
        self.frozen: nn.Module | None = None
        self.stage = Stage()

    def enter(self, stage: Stage) -> None:
        """Start a stage. The frozen model is a copy, since its trunk may go on training."""
        self.stage, self.frozen = stage, None
        if stage.low == "frozen":
            source = self.high if self.low is None else self.low
            self.frozen = copy.deepcopy(source).requires_grad_(False).eval()

    def set_mode(self, dropout: bool, statistics: bool) -> None:
        """`statistics` says whether normalisation layers use and track the batch's own."""
        self.train(dropout)
        for module in self.modules():
            if isinstance(module, nn.modules.batchnorm._NormBase):
                module.train(statistics)
        if self.frozen is not None:
            self.frozen.eval()

    def forward(self, inputs: Any) -> Outputs:
        high = low = features = None
        if self.stage.high or self.low is None:
            high, low, features = self._run_high(inputs)
        if self.stage.low == "off":
            low = None
        elif self.frozen is not None:
            low = _heads(_call(self.frozen, inputs))[self.low is None]
        elif self.low is not None:
            low = _heads(_call(self.low, inputs))[0]
        if self.stage.low != "off" and low is None:
            raise InputError(
                "This method needs a low-capacity model. Pass Trainer(high, low), "
                "or one module that returns (high_logits, low_logits)."
            )
        if not self.stage.high:
            high = None
        kept = (high, low, features if self.features and self.stage.high else None)
        return Outputs(*(None if part is None else _full_precision(part) for part in kept))

    def _run_high(self, inputs: Any) -> tuple[Any, Any, Any]:
        if not self.features:
            return _heads(_call(self.high, inputs))
        seen: list[tuple[Tensor, Tensor]] = []
        hooks = [
            module.register_forward_hook(lambda _, args, output: seen.append((args[0], output)))
            for module in self.high.modules()
            if isinstance(module, nn.Linear)
        ]
        try:
            high, low, features = _heads(_call(self.high, inputs))
        finally:
            for hook in hooks:
                hook.remove()
        if features is None:
            features = next((hidden for hidden, output in seen if output is high), None)
        if features is None:
            raise InputError(
                "This method needs the last hidden layer. End the high-capacity model in an "
                "nn.Linear, or return (high_logits, low_logits, features)."
            )
        return high, low, features


def _full_precision(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def _heads(result: Any) -> tuple[Any, Any, Any]:
    result = getattr(result, "logits", result)
    parts = list(result) if isinstance(result, tuple | list) else [result]
    if not parts or not isinstance(parts[0], Tensor) or parts[0].ndim != 2:
        found = tuple(parts[0].shape) if parts and isinstance(parts[0], Tensor) else type(result)
        raise InputError(f"A model must return logits of shape (examples, classes), not {found}.")
    high, low, features = [*parts, None, None][:3]
    return high, low, features


@functools.lru_cache(maxsize=64)
def _signature(model: type[nn.Module]) -> inspect.Signature:
    try:
        return inspect.signature(model.forward)
    except (TypeError, ValueError):  # TorchScript
        return inspect.signature(nn.Identity.forward)


def _call(model: nn.Module, inputs: Any) -> Any:
    """Spread a tuple or dict over `forward`'s arguments if it fits them; else pass it whole."""
    if not isinstance(inputs, Mapping | tuple | list):
        return model(inputs)
    args, kwargs = ((), inputs) if isinstance(inputs, Mapping) else (inputs, {})
    kind: Any = type(getattr(model, "_orig_mod", model))  # looks through torch.compile
    try:
        _signature(kind).bind(model, *args, **kwargs)
    except TypeError:
        return model(inputs)
    return model(*args, **kwargs)
