"""A user's torch `Dataset` as a source of batches."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, default_collate

from mce.errors import InputError
from mce.training.examples import Batch, Examples, Request, best_answers, check_finite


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
        soft: bool = False,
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
        self._read_labels = _scores if soft else _integers
        self._labels: np.ndarray | None = None
        self._total: Any = 0
        if labels is not None:
            if len(given := self._read_labels(labels)) != len(dataset):
                raise InputError(
                    f"There are {len(given)} labels for {len(dataset)} examples. Give one each."
                )
            self._labels, self._total = best_answers(given).numpy(), given.double().sum(0)

    def __len__(self) -> int:
        return len(self.dataset)

    def labels(self) -> np.ndarray:
        """Unless the labels were given, this reads and checks every example once."""
        if self._labels is None:
            found, self._total = [], 0
            for ids, batch in self.scan():
                check_finite(batch.inputs, ids)
                found.append(best_answers(batch.labels).numpy().copy())
                self._total += batch.labels.double().sum(0)
            self._labels = np.concatenate(found)
        return self._labels

    def mean_scores(self, answers: int) -> np.ndarray:
        self.labels()
        return np.asarray(self._total) / len(self)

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
        return Batch(inputs, self._read_labels([item[1] for item in items]), group, bias)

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
            "Map names to numbers, and replace one-hot vectors by their argmax. "
            'For several right answers, pass likelihood="sigmoid".'
        )
    return values.long()


def _scores(labels: Any) -> Tensor:
    try:
        scores = torch.stack([torch.as_tensor(label, dtype=torch.float32) for label in labels])
    except (TypeError, ValueError, RuntimeError):
        scores = torch.tensor(torch.nan)
    if scores.ndim != 2 or not ((scores >= 0) & (scores <= 1)).all():
        raise InputError(
            "Under sigmoids, each label must hold a score from 0 to 1 for each answer."
        )
    return scores
