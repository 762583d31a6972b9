"""Defines where batches come from.

The trainer asks for examples by number and does not care how.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from mce.errors import InputError
from mce.training.seeds import seeded

Nested = TypeVar("Nested")


class Request(NamedTuple):
    """Names examples by number, and holds the seed for any random augmentation."""

    ids: np.ndarray
    seed: int


class Batch(NamedTuple):
    """Holds some examples.

    `inputs` is whatever the models take. `bias` is a bias-only model's log q, N×C.
    """

    inputs: Any
    labels: Tensor = torch.empty(0)  # where the examples have none
    groups: Tensor | None = None
    bias: Tensor | None = None


def map_tensors(function: Callable[[Tensor], object], value: Nested) -> Nested:
    """Apply `function` to each tensor in nested tuples, lists and mappings."""
    mapped: object = value
    if isinstance(value, Tensor):
        mapped = function(value)
    elif isinstance(value, Mapping):
        mapped = {key: map_tensors(function, item) for key, item in value.items()}
    elif isinstance(value, tuple | list):
        items = [map_tensors(function, item) for item in value]
        mapped = type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return cast(Nested, mapped)


def rows_of(value: Nested, rows: np.ndarray | Tensor | slice) -> Nested:
    return map_tensors(lambda tensor: tensor[rows], value)


def tensors_in(value: object) -> list[Tensor]:
    tensors: list[Tensor] = []
    map_tensors(tensors.append, value)
    return tensors


def to_device(value: Nested, device: torch.device) -> Nested:
    # A copy to the CPU must have ended before it is read.
    return map_tensors(lambda tensor: tensor.to(device, non_blocking=device.type != "cpu"), value)


def check_finite(inputs: object, ids: np.ndarray) -> None:
    for tensor in tensors_in(inputs):
        if not tensor.isfinite().all():
            where = (~tensor.isfinite()).nonzero()[0]
            by_row = len(where) and len(tensor) == len(ids)
            name = f"Example {ids[int(where[0])]}" if by_row else f"An example near {ids[0]}"
            raise InputError(
                f"{name} has a non-finite input (NaN or infinity). Fill in or drop such values."
            )


def best_answers(labels: Tensor) -> Tensor:
    """Reduce N×C scores to each row's best answer, or -1. Class numbers stay as they are."""
    return labels if labels.ndim == 1 else labels.argmax(1).where(labels.amax(1) > 0, -1)


class Examples(ABC):
    """Gives random access to one split."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def labels(self) -> np.ndarray:
        """Return each example's class. Under sigmoids its best answer, or -1 if none scores."""

    def mean_scores(self, answers: int) -> np.ndarray:
        """Return each answer's mean score, for sigmoids."""
        totals = [batch.labels.double().sum(0).numpy() for _, batch in self.scan()]
        return np.sum(totals, 0) / len(self)

    def groups(self) -> np.ndarray:
        return np.concatenate([torch.as_tensor(batch.groups).cpu() for _, batch in self.scan()])

    def scan(self) -> Iterator[tuple[np.ndarray, Batch]]:
        """Yield every example once, in order, as batches with their example numbers."""
        chunks = np.array_split(np.arange(len(self)), math.ceil(len(self) / 256))
        return zip(chunks, self.stream(Request(ids, 0) for ids in chunks), strict=True)

    @abstractmethod
    def load(self, ids: np.ndarray) -> Batch: ...

    def __getitem__(self, request: Request) -> Batch:
        with seeded(request.seed):
            return self.load(request.ids)

    def stream(self, requests: Iterable[Request]) -> Generator[Batch, None, None]:
        """Yield one batch for each request, in order. Subclasses may work ahead."""
        return (self[request] for request in requests)
