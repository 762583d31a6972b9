"""MNLI's splits and side tables at each preset."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from mce.data.files import fingerprint
from mce.tasks.mnli import paper
from mce.tasks.mnli.made_up import made_up_pairs
from mce.tasks.mnli.pairs import LABELS, read_pairs
from mce.tasks.mnli.sources import HANS, locate
from mce.tasks.mnli.vectors import read_vectors
from mce.tasks.parts import TaskData
from mce.tasks.source import Builder, Source
from mce.tasks.word_splitting import split_words
from mce.training.seeds import generator

# Raise this when the same files would give other examples, or another Hard.
RECIPE = 1
PARTS = {"train": "train", "id_dev": "dev_matched", "id_test": "dev_mismatched"}
MOST_PAIRS = {
    "smoke": {"train": 240, "id_dev": 60, "id_test": 60, "hans": 60},
    "quick": {"train": 15_000, "id_dev": 2_000, "id_test": 4_000, "hans": 3_000},
    "paper": {},
}
Reader = Callable[[], tuple[pa.Table, int]]


class MNLIRecipe(BaseModel, frozen=True):
    """`vectors` is the name of the file of word vectors, if there was one."""

    vectors: str | None = None


class MNLIData(TaskData):
    def source(self, preset: str, path: str | None) -> Source:
        if preset == "smoke" and path is None:
            return _made_up_source(MOST_PAIRS[preset])
        return _published_source(preset, path)


def _made_up_source(most: dict[str, int]) -> Source:
    readers = {name: functools.partial(_made_up, name, count) for name, count in most.items()}
    return Source(
        fingerprint("mnli", RECIPE, most),
        {name: functools.partial(_split, name, read, most[name]) for name, read in readers.items()},
        "made-up sentences",
        len(LABELS),
        side_tables={"words": functools.partial(_words, readers["train"], [])},
        recipe=MNLIRecipe().model_dump(),
        derives=True,
        labels=LABELS,
    )


def _published_source(preset: str, path: str | None) -> Source:
    most = MOST_PAIRS[preset]
    files = locate(path, preset == "paper")
    named = {name: files.parts[part] for name, part in PARTS.items()}
    named |= {"hans": [files.hans]} if files.hans else {}
    readers = {n: functools.partial(read_pairs, parts, n == "hans") for n, parts in named.items()}
    notes = [] if files.hans else [f"HANS is left out. To test on it, put {HANS.url} in --data."]
    if not files.vectors:
        notes.append("With no fastText or GloVe file, the word vectors are the encoder's own.")
    side: dict[str, Builder] = {"words": functools.partial(_words, readers["train"], notes)}
    vectors = files.vectors
    if vectors:
        side["vectors"] = lambda: [read_vectors(vectors, _counts(*readers.values()))]
    limit = f"at most {most['train']:,} training pairs" if most else "every labelled pair"
    return Source(
        fingerprint("mnli", RECIPE, most, vectors, *(f for parts in named.values() for f in parts)),
        {n: functools.partial(_split, n, read, most.get(n)) for n, read in readers.items()},
        f"{named['train'][0].name} and its dev sets: {limit}",
        len(LABELS),
        side_tables=side,
        recipe=MNLIRecipe(vectors=vectors.name if vectors else None).model_dump(),
        downloads=files.downloads,
        derives=True,
        streamed=preset == "paper",
        labels=LABELS,
    )


def _made_up(name: str, count: int) -> tuple[pa.Table, int]:
    return made_up_pairs(name, count), 0


def _split(name: str, read: Reader, most: int | None) -> Iterator[pa.Table | str]:
    table, dropped = read()
    if dropped:
        yield f"{name}: dropped {dropped:,} of {len(table) + dropped:,} pairs for no gold label."
    if name == "train" and most is None and len(table) != paper.TRAINING_PAIRS:
        yield (
            f"There are {len(table):,} training pairs, and the paper had {paper.TRAINING_PAIRS:,}. "
            "Its figures are not comparable."
        )
    yield table.take(np.sort(generator(0, f"mnli/{name}").permutation(len(table))[:most]))


def _counts(*readers: Reader) -> Counter[str]:
    counts = Counter[str]()
    for table, _ in (read() for read in readers):
        for text in (*table["premise"].to_pylist(), *table["hypothesis"].to_pylist()):
            counts.update(split_words(text))
    return counts


def _words(train: Reader, notes: list[str]) -> Iterator[pa.Table | str]:
    """The training words, commonest first: the vocabulary of an encoder with random weights."""
    yield from notes
    yield pa.table({"word": [word for word, _ in _counts(train).most_common()]})
