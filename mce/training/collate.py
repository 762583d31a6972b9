"""Joins examples' inputs into one batch, in the form and the precision that the models take."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Number

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import default_collate

from mce.errors import InputError
from mce.training.examples import map_tensors
from mce.training.network import Network

CollateFunction = Callable[[list[object]], object]
MASK = "attention_mask"


class Collator:
    """Collates as torch does, but a list of numbers is one array, and token ids are padded.

    `function` replaces that. Either way, floats are given the models' precision.
    """

    def __init__(self, network: Network, function: CollateFunction | None) -> None:
        self.function = function
        self.padding_id = _padding_id(network)
        self.takes_mask = MASK in network.argument_names()
        tensors = [*network.parameters(), *network.buffers()]
        types = {tensor.dtype for tensor in tensors if tensor.is_floating_point()}
        # Models in half or mixed precision are left to cast for themselves.
        self.precision = types.pop() if types in ({torch.float32}, {torch.float64}) else None

    def __call__(self, inputs: list[object]) -> object:
        batch = self._join(inputs) if self.function is None else self.function(inputs)
        if self.precision is None:
            return batch
        return map_tensors(lambda t: t.to(self.precision) if t.is_floating_point() else t, batch)

    def _join(self, values: Sequence, name: str = "input_ids", masked: bool = False) -> object:
        """Join the same part of each input.

        `masked` says that an attention mask stands beside it.
        """
        first = values[0]
        if isinstance(first, Mapping):
            return {key: self._join([v[key] for v in values], key, MASK in first) for key in first}
        if is_list_of_numbers(first) or isinstance(first, np.ndarray):
            values = [_tensor(value) for value in values]
        elif isinstance(first, tuple | list):
            parts: list = [self._join(column) for column in zip(*values, strict=True)]
            return type(first)(*parts) if hasattr(first, "_fields") else parts
        if isinstance(values[0], Tensor) and len({value.shape for value in values}) > 1:
            return self._padded(values, name, masked)
        return default_collate(list(values))

    def _padded(self, values: Sequence[Tensor], name: str, masked: bool) -> Tensor:
        if any(value.ndim != 1 or (len(value) and value.is_floating_point()) for value in values):
            shapes = sorted({tuple(value.shape) for value in values})
            raise InputError(
                f"The inputs differ in shape, such as {shapes[0]} and {shapes[-1]}. "
                "Give them one shape, or pass a `collate_fn` that pads them."
            )
        if not masked and (self.takes_mask or self.padding_id is None):
            raise InputError(
                "The lists of token ids differ in length, and the models could not tell padding "
                f"from tokens. Give each input as a dict with `input_ids` and `{MASK}`, set the "
                "embedding's `padding_idx`, or pass a `collate_fn`."
            )
        padding = (self.padding_id or 0) if name == "input_ids" or not masked else 0
        return nn.utils.rnn.pad_sequence([value.long() for value in values], True, padding)


def is_list_of_numbers(value: object) -> bool:
    """Say whether this is a list of numbers, or a list of such lists."""
    return isinstance(value, list) and all(
        isinstance(item, Number) or is_list_of_numbers(item) for item in value
    )


def _tensor(value: object) -> Tensor:
    try:
        array = np.array(value, order="C")
        return torch.from_numpy(array if array.size else array.astype(np.int64))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"An input is not an array of numbers: {str(value)[:60]}. Encode text and categories "
            "as numbers, and fill in missing values."
        ) from error


def _padding_id(network: Network) -> int | None:
    """Find the padding id of a transformers configuration, or else of an embedding."""
    modules = list(network.modules())
    stated = [getattr(getattr(module, "config", None), "pad_token_id", None) for module in modules]
    stated += [m.padding_idx for m in modules if isinstance(m, nn.Embedding | nn.EmbeddingBag)]
    return next((number for number in stated if isinstance(number, int)), None)
