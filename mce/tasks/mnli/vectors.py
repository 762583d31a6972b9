"""Frozen word vectors, for the low-capacity model."""

import itertools
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from mce.data.files import DataFile
from mce.errors import InputError

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

MOST_PIECES = 4


def read_vectors(file: DataFile, words: Collection[str]) -> pa.Table:
    """From fastText's or GloVe's text format: the vectors of `words` and of their lower case."""
    wanted, found = {*words, *map(str.lower, words)}, dict[str, np.ndarray]()
    with file.text() as text:
        lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
        first = next(lines, (1, ""))
        cells = first[1].split()
        header = len(cells) == 2 and all(cell.isdecimal() for cell in cells)
        size, count = int(cells[1]) if header else len(cells) - 1, 0
        for number, line in itertools.chain([] if header else [first], lines):
            count += 1
            word, _, rest = line.partition(" ")
            if word not in wanted or word in found:
                continue
            values = rest.split()
            if len(values) <= size:  # some of GloVe's entries are several words
                found[word] = _vector(values, size, f"{file}, line {number}")
    if header and count < int(cells[0]):
        raise InputError(
            f"{file} has {count:,} of the {int(cells[0]):,} vectors that its first line promises. "
            "Get it again, or correct that line."
        )
    if not found:
        raise InputError(f"{file} has a vector for no word of MNLI. Move it out of --data.")
    flat = pa.array(np.concatenate(list(found.values())))
    return pa.table({"word": list(found), "vector": pa.FixedSizeListArray.from_arrays(flat, size)})


def _vector(values: list[str], size: int, where: str) -> np.ndarray:
    try:
        vector = np.array(values, np.float32)
    except ValueError:
        vector = np.zeros(0, np.float32)
    if len(vector) != size or not size or not np.isfinite(vector).all():
        raise InputError(f"{where} is not a word and {size} numbers. Get the file again.")
    return vector


class FileVectors:
    """A word that the file lacks, also in lower case, is left to its characters."""

    def __init__(self, table: pa.Table) -> None:
        self.rows = {word: row for row, word in enumerate(table["word"].to_pylist(), 1)}
        flat = table["vector"].combine_chunks().flatten().to_numpy()
        self.table = np.pad(flat.reshape(len(table), -1), ((1, 0), (0, 0)))

    def __call__(self, words: Sequence[str]) -> Tensor:
        rows = [self.rows.get(word) or self.rows.get(word.lower(), 0) for word in words]
        return torch.from_numpy(self.table[rows])


class EncoderVectors:
    """The mean of a word's first pieces in an encoder's embeddings, scaled to unit variance."""

    def __init__(self, embeddings: Tensor, tokenizer: "PreTrainedTokenizerBase") -> None:
        self.table = np.pad((embeddings / embeddings.std()).numpy(), ((1, 0), (0, 0)))
        self.tokenizer = tokenizer

    def __call__(self, words: Sequence[str]) -> Tensor:
        rows = np.zeros((len(words), MOST_PIECES), np.int64)
        pieces = self.tokenizer(list(words), add_special_tokens=False)["input_ids"]
        for row, ids in zip(rows, pieces, strict=True):
            row[: len(ids)] = [index + 1 for index in ids[:MOST_PIECES]]
        counts = np.maximum(1, (rows > 0).sum(1, keepdims=True)).astype(np.float32)
        return torch.from_numpy(self.table[rows].sum(1) / counts)
