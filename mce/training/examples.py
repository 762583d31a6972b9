"""Where batches come from. The trainer asks for examples by number and does not care how."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from mce.errors import InputError
from mce.training.seeds import seeded


class Request(NamedTuple):
    """Example numbers, and the seed for any random augmentation."""

    ids: np.ndarray
    seed: int


class Batch(NamedTuple):
    inputs: Any
    labels: Any = None
    groups: Any = None
    bias: Any = None


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """Apply `function` to each tensor in nested tuples, lists and mappings."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, Mapping):
        return {key: map_tensors(function, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [map_tensors(function, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, value)
    return found


def check_finite(inputs: Any, ids: np.ndarray) -> None:
    for tensor in tensors_in(inputs):
        if not tensor.isfinite().all():
            where = (~tensor.isfinite()).nonzero()[0]
            by_row = len(where) and len(tensor) == len(ids)
            name = f"Example {ids[int(where[0])]}" if by_row else f"An example near {ids[0]}"
            raise InputError(
                f"{name} has a non-finite input (NaN or infinity). Fill in or drop such values."
            )


def best_answers(labels: Tensor) -> Tensor:
    """Class numbers as they are; for N×C scores, as `Examples.labels` gives them."""
    return labels if labels.ndim == 1 else labels.argmax(1).where(labels.amax(1) > 0, -1)


class Examples(ABC):
    """Random access to one split."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def labels(self) -> np.ndarray:
        """Each example's class. Under sigmoids its best answer, or -1 if none scores."""

    def mean_scores(self, answers: int) -> np.ndarray:
        """Under sigmoids, each answer's mean score."""
        return np.sum([batch.labels.double().sum(0).numpy() for _, batch in self.scan()], 0) / len(
            self
        )

    def groups(self) -> np.ndarray:
        return np.concatenate([batch.groups.numpy() for _, batch in self.scan()])

    def scan(self) -> Iterator[tuple[np.ndarray, Batch]]:
        chunks = np.array_split(np.arange(len(self)), -(-len(self) // 256))
        return zip(chunks, self.stream(Request(ids, 0) for ids in chunks), strict=True)

    @abstractmethod
    def load(self, ids: np.ndarray) -> Batch: ...

    def __getitem__(self, request: Request) -> Batch:
        with seeded(request.seed):
            return self.load(request.ids)

    def stream(self, requests: Iterable[Request]) -> Generator[Batch, None, None]:
        """One batch for each request, in order. Subclasses may work ahead."""
        return (self[request] for request in requests)
