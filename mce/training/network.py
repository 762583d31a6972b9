"""Wraps the user's models as one module that returns both heads' logits."""

import copy
import functools
import inspect
from collections.abc import Mapping
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from mce.errors import InputError
from mce.methods.base import Method, Outputs, Stage
from mce.settings import Settings
from mce.training.examples import tensors_in

# A model whose first argument has one of these names takes a tokenizer's or processor's entries.
TRANSFORMERS_INPUTS = ("input_ids", "pixel_values")


class Cued(NamedTuple):
    """Holds a batch's inputs, and the log-probabilities that only a `CueHead` sees."""

    inputs: object
    cue: Tensor


class CueHead(nn.Module):
    """Is a low-capacity model that sees only a bias model's output. Without one, it guesses."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.eye(classes))

    def forward(self, inputs: object, cue: Tensor | None = None) -> Tensor:
        if cue is None:
            cue = self.weight.new_zeros(len(tensors_in(inputs)[0]), len(self.weight))
        return cue @ self.weight


class Network(nn.Module):
    """Runs two models, or a single one that returns `(high, low)` or `(high, low, features)`.

    Unless the model returns them, features are the input of the high model's last `nn.Linear`.
    """

    def __init__(self, high: nn.Module, low: nn.Module | None, features: bool) -> None:
        super().__init__()
        self.high, self.low, self.features = high, low, features
        self.frozen: nn.Module | None = None
        self.stage = Stage()

    @classmethod
    def for_method(
        cls, high: nn.Module, low: nn.Module | None, method: type[Method], config: Settings
    ) -> Self:
        """Build a method's network.

        A method that wants twins gets a copy of `high`, unless `low` is built like it.
        """
        if method.twin and (low is None or _shapes(low) != _shapes(high)):
            low = copy.deepcopy(high)
        return cls(high, low, method.needs_features(config))

    def with_same_models(self) -> Self:
        """Return a network that shares these models, but has a stage of its own."""
        return type(self)(self.high, self.low, self.features)

    def without_low(self) -> Self:
        network = type(self)(self.high, None, self.features)
        network.enter(Stage(low="off"))
        return network

    def argument_names(self) -> list[str]:
        """List the argument names of each model's `forward`."""
        models = [self.high] if self.low is None else [self.high, self.low]
        return [name for model in models for name in _arguments(_class_of(model)).names]

    def enter(self, stage: Stage) -> None:
        """Start a stage. The frozen model is a copy, since its trunk may go on training."""
        self.stage, self.frozen = stage, None
        if stage.low == "frozen":
            source = self.high if self.low is None else self.low
            self.frozen = copy.deepcopy(source).requires_grad_(False).eval()

    def set_mode(self, dropout: bool, statistics: bool) -> None:
        """Set the layers' modes.

        `statistics` says whether normalisation layers use and track the batch's own.
        """
        self.train(dropout)
        for module in self.modules():
            if isinstance(module, nn.modules.batchnorm._NormBase):
                module.train(statistics)
        if self.frozen is not None:
            self.frozen.eval()

    def forward(self, inputs: object, with_low: bool = True) -> Outputs:
        if not self.stage.high:
            return Outputs(self.low_logits(inputs))
        high, low, features = self._run_high(inputs.inputs if isinstance(inputs, Cued) else inputs)
        if self.stage.low == "off" or not with_low:
            low = None
        elif low is None or self.low is not None or self.frozen is not None:
            low = self.low_logits(inputs)
        return Outputs(
            _full_precision(high),
            None if low is None else _full_precision(low),
            _full_precision(features) if self.features and features is not None else None,
        )

    def low_logits(self, inputs: object) -> Tensor:
        model = self.high if self.low is None else self.low
        outputs = _call(model if self.frozen is None else self.frozen, inputs)
        logits = outputs.low if self.low is None else outputs.high
        if logits is None:
            raise InputError(
                "This method needs a low-capacity model. Pass Trainer(high, low), "
                "or one module that returns (high_logits, low_logits)."
            )
        return _full_precision(logits)

    def _run_high(self, inputs: object) -> Outputs:
        if not self.features:
            return _call(self.high, inputs)
        seen: list[tuple[Tensor, Tensor]] = []
        hooks = [
            module.register_forward_hook(lambda _, args, output: seen.append((args[0], output)))
            for module in self.high.modules()
            if isinstance(module, nn.Linear)
        ]
        try:
            outputs = _call(self.high, inputs)
        finally:
            for hook in hooks:
                hook.remove()
        if outputs.features is not None:
            return outputs
        for hidden, logits in seen:
            if logits is outputs.high:
                return outputs._replace(features=hidden)
        raise InputError(
            "This method needs the last hidden layer. End the high-capacity model in an "
            "nn.Linear, or return (high_logits, low_logits, features)."
        )


def _shapes(model: nn.Module) -> list[torch.Size]:
    return [parameter.shape for parameter in model.parameters()]


def _full_precision(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def _class_of(model: nn.Module) -> type:
    return type(getattr(model, "_orig_mod", model))  # looks through torch.compile


class _Arguments(NamedTuple):
    signature: inspect.Signature
    names: list[str]


@functools.lru_cache(maxsize=64)
def _arguments(model: type[nn.Module]) -> _Arguments:
    try:
        signature = inspect.signature(model.forward)
    except (TypeError, ValueError):  # TorchScript
        signature = inspect.signature(nn.Identity.forward)
    return _Arguments(signature, list(signature.parameters)[1:])


def _fits(model: nn.Module, /, *args: object, **kwargs: object) -> bool:
    try:
        _arguments(_class_of(model)).signature.bind(model, *args, **kwargs)
    except TypeError:
        return False
    return True


def _call(model: nn.Module, inputs: object) -> Outputs:
    """Spread a tuple or dict over `forward`'s arguments if it fits them; else pass it whole."""
    if isinstance(inputs, tuple | list) and _fits(model, *inputs):
        return _as_outputs(model(*inputs))
    if isinstance(inputs, Mapping):
        if _fits(model, **inputs):
            return _as_outputs(model(**inputs))
        names = _arguments(_class_of(model)).names
        if names and names[0] in TRANSFORMERS_INPUTS and names[0] in inputs:
            return _as_outputs(model(**{name: inputs[name] for name in names if name in inputs}))
    return _as_outputs(model(inputs))


def _as_outputs(result: object) -> Outputs:
    if isinstance(result, Mapping) and "logits" in result:
        result = result["logits"]
    else:
        result = getattr(result, "logits", result)
    first, rest = result, []
    if isinstance(result, tuple | list) and result:
        first, *rest = result
    if not isinstance(first, Tensor) or first.ndim != 2:
        shown = tuple(first.shape) if isinstance(first, Tensor) else f"a {type(first).__name__}"
        raise InputError(
            "A model must return logits of shape (examples, classes), or a dict or an object "
            f"with such `logits`, not {shown}."
        )
    return Outputs(first, *rest[:2])
