"""Where batches come from. The trainer asks for examples by number and does not care how."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, default_collate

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


class Examples(ABC):
    """Random access to one split."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def labels(self) -> np.ndarray: ...

    @abstractmethod
    def load(self, ids: np.ndarray) -> Batch: ...

    def __getitem__(self, request: Request) -> Batch:
        with seeded(request.seed):
            return self.load(request.ids)

    def stream(self, requests: Iterable[Request]) -> Generator[Batch, None, None]:
        """One batch for each request, in order. Subclasses may work ahead."""
        return (self[request] for request in requests)


class DatasetExamples(Examples):
    """A map-style torch `Dataset` of `(input, label)` or `(input, label, extras)`.

    `extras` is a dict that may hold an integer `group` and a bias-only model's log q as `bias`.
    """

    def __init__(
        self,
        dataset: Any,
        labels: Any = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        workers: int = 0,
        labelled: bool = True,
    ) -> None:
        if not (hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")):
            raise InputError(
                f"Expected a map-style Dataset, not {type(dataset).__name__}: stratified batches "
                "need random access. For a DataLoader, pass its `.dataset`."
            )
        if not len(dataset):
            raise InputError("The dataset is empty. Give it at least one example.")
        self.dataset, self.workers, self.labelled = dataset, workers, labelled
        self.collate = collate_fn or default_collate
        self._labels = None if labels is None else _integers(labels).numpy()
        if self._labels is not None and len(self._labels) != len(dataset):
            raise InputError(
                f"There are {len(self._labels)} labels for {len(dataset)} examples. Give one each."
            )

    def __len__(self) -> int:
        return len(self.dataset)

    def labels(self) -> np.ndarray:
        """Unless the labels were given, this reads and checks every example once."""
        if self._labels is None:
            chunks = np.array_split(np.arange(len(self)), -(-len(self) // 256))
            found = []
            for ids, batch in zip(chunks, self.stream(Request(i, 0) for i in chunks), strict=True):
                check_finite(batch.inputs, ids)
                found.append(batch.labels.numpy().copy())
            self._labels = np.concatenate(found)
        return self._labels

    def load(self, ids: np.ndarray) -> Batch:
        items = [self.dataset[index] for index in ids.tolist()]
        first = items[0]
        sequence = isinstance(first, tuple | list)
        if not self.labelled:
            return Batch(self.collate([item[0] for item in items] if sequence else items))
        extras = first[2] if sequence and len(first) == 3 else {}
        if not (sequence and len(first) in (2, 3) and isinstance(extras, Mapping)):
            raise InputError(
                "Each example must be a pair (input, label). "
                "Put several inputs in one tuple or dict: ((a, b), label)."
            )
        group, bias = (
            torch.stack([torch.as_tensor(item[2][key]) for item in items])
            if key in extras
            else None
            for key in ("group", "bias")
        )
        inputs = self.collate([item[0] for item in items])
        return Batch(inputs, _integers([item[1] for item in items]), group, bias)

    def stream(self, requests: Iterable[Request]) -> Generator[Batch, None, None]:
        if not self.workers:
            yield from super().stream(requests)
            return
        source: Any = self
        loader: Iterator[Batch] = iter(
            DataLoader(
                source,
                batch_size=None,
                sampler=requests,
                num_workers=self.workers,
                collate_fn=_unchanged,
                generator=torch.Generator(),
            )
        )
        yield from loader


def _unchanged(batch: Any) -> Any:
    return batch


def _integers(labels: Any) -> Tensor:
    try:
        values = torch.tensor([float(label) for label in labels], dtype=torch.float64)
    except (TypeError, ValueError, RuntimeError):
        values = torch.tensor([torch.nan])
    if not (values.isfinite() & (values == values.round())).all():
        raise InputError(
            "Labels must be whole class numbers from 0. "
            "Map names to numbers, and replace one-hot vectors by their argmax."
        )
    return values.long()
