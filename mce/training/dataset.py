"""Presents a user's torch `Dataset` as a source of batches."""

import contextlib
import zlib
from collections.abc import Generator, Iterable, Iterator, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from mce.errors import InputError, first_line
from mce.training.collate import CollateFunction, is_list_of_numbers
from mce.training.examples import (
    Batch,
    Examples,
    Request,
    best_answers,
    check_finite,
    map_tensors,
    tensors_in,
)
from mce.training.labels import answer_scores, class_numbers
from mce.training.user_data import UserData


class DatasetExamples(Examples, Dataset[Batch]):
    """Reads a user's data.

    Items are `(input, label)` or `(input, label, extras)`; unless `labelled`, inputs will do.

    `extras` is a dict that may hold an integer `group` and a bias-only model's log q as `bias`.
    `soft` says that labels are scores. Given `labels`, no pass is made to find them.
    """

    def __init__(
        self,
        data: UserData,
        collate: CollateFunction,
        workers: int,
        labelled: bool,
        soft: bool,
        labels: object = None,
    ) -> None:
        self.items, self.columns = data.items, data.columns
        self.collate, self.workers, self.labelled = collate, workers, labelled
        self._read_labels = answer_scores if soft else class_numbers
        self._labels: np.ndarray | None = None
        # A checksum of every input, once `labels` has read them.
        self.checksum: int | None = None
        self._total = torch.zeros((), dtype=torch.float64)
        if labels is not None:
            given = self._read_labels(labels)
            if len(given) != len(self):
                raise InputError(
                    f"There are {len(given)} labels for {len(self)} examples. Give one each."
                )
            self._labels, self._total = best_answers(given).numpy(), given.double().sum(0)

    def __len__(self) -> int:
        return len(self.items)

    def labels(self) -> np.ndarray:
        """Return the labels. Unless they were given, this reads and checks every example once."""
        if self._labels is None:
            parts, checksum, self._total = [], 0, torch.zeros_like(self._total)
            for ids, batch in self.scan():
                check_finite(batch.inputs, ids)
                for tensor in tensors_in(batch.inputs):
                    values = tensor.detach().cpu().to_dense().contiguous().flatten()
                    checksum = zlib.crc32(values.view(torch.uint8).numpy().data, checksum)
                parts.append(best_answers(batch.labels).numpy().copy())
                self._total = self._total + batch.labels.double().sum(0)
            self._labels, self.checksum = np.concatenate(parts), checksum
        return self._labels

    def mean_scores(self, answers: int) -> np.ndarray:
        self.labels()
        return np.asarray(self._total) / len(self)

    def load(self, ids: np.ndarray) -> Batch:
        items = [self.items[index] for index in ids.tolist()]
        if not self.labelled:
            return Batch(self.collate([_input_of(item) for item in items]))
        inputs, labels, extras = zip(*map(_parts_of, items), strict=True)

        def extra(name: str) -> Tensor | None:
            if name not in extras[0]:
                return None
            try:
                return torch.stack([torch.as_tensor(item[name]).detach().cpu() for item in extras])
            except (KeyError, RuntimeError, TypeError) as error:
                raise InputError(
                    f"Every example needs a {name!r} made of numbers, all of one shape. "
                    "Map names to numbers."
                ) from error

        read = self._read_labels(list(labels))
        return Batch(self.collate(list(inputs)), read, extra("group"), extra("bias"))

    def stream(self, requests: Iterable[Request]) -> Generator[Batch, None, None]:
        if not self.workers:
            yield from super().stream(requests)
            return
        yield from DataLoader(
            self,
            batch_size=None,
            sampler=requests,
            num_workers=self.workers,
            collate_fn=_unchanged,
            generator=torch.Generator(),
        )


@contextlib.contextmanager
def explaining_failures(examples: Examples) -> Iterator[None]:
    """Say what the models were given, if they fail on a user's data. Their traceback is kept."""
    try:
        yield
    except (InputError, torch.OutOfMemoryError):
        raise
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        if not isinstance(examples, DatasetExamples):
            raise
        inputs = examples[Request(np.arange(1), 0)].inputs
        shown = map_tensors(lambda t: f"{t.dtype} of shape {tuple(t.shape)}", inputs)
        raise InputError(
            f"The models fail on this data ({type(error).__name__}: {first_line(error)}). A batch "
            f"of one example is {str(shown)[:300]}. Give the inputs the shape and the type that "
            "the models take: floats for layers such as nn.Linear, and integers for embeddings."
        ) from error


def _input_of(item: object) -> object:
    return item[0] if isinstance(item, tuple | list) and not is_list_of_numbers(item) else item


def _parts_of(item: object) -> tuple[object, object, Mapping[str, object]]:
    match item:
        case (inputs, label):
            return inputs, label, {}
        case (inputs, label, Mapping() as extras):
            return inputs, label, extras
    raise InputError(
        "Each example must be a pair (input, label), or the labels be given as in fit(X, y). "
        "Put several inputs in one tuple or dict: ((a, b), label)."
    )


def _unchanged(batch: object) -> object:
    return batch
