"""Cues in text: the words that occur."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mce.cues.cues import Cue, CueFinder, Holders, Row, Span
from mce.tasks.word_splitting import WORD, split_words

LEAST_USES, MOST_WORDS = 5, 20_000
CHARACTERS_AROUND = 55


@dataclass(frozen=True, kw_only=True)
class Word(Cue):
    """`stored_in` is the text of a pair that has it."""

    word: str
    stored_in: str


class WordFinder(CueFinder[Word]):
    rows_tried = 24
    removal = "the word is deleted"

    def __init__(self, names: Sequence[str], train: pa.Table) -> None:
        self.inputs = [f"text{side}" for side in range(len(names))]
        self.cues = []
        for name, stored_in in zip(names, self.inputs, strict=True):
            uses = Counter(word for text in train[stored_in].to_pylist() for word in _words(text))
            for word, count in uses.most_common(MOST_WORDS):
                if count < LEAST_USES:
                    break
                title = f"the word “{word}”" + (f" in {name}" if len(names) > 1 else "")
                self.cues.append(
                    Word(name=title, subject=title, family=title, word=word, stored_in=stored_in)
                )

    def find(self, cues: Sequence[Word], rows: pa.Table) -> Iterator[Holders]:
        found: dict[tuple[str, str], list[int]] = defaultdict(list)
        for column in self.inputs:
            wanted = {cue.word for cue in cues if cue.stored_in == column}
            for number, text in enumerate(rows[column].to_pylist()):
                for word in wanted.intersection(_words(text)):
                    found[column, word].append(number)
        for cue in cues:
            yield Holders(np.array(found[cue.stored_in, cue.word], int))

    def without(self, cue: Word, rows: pa.Table, others: pa.Table) -> pa.Table:
        texts = {column: rows[column].to_pylist() for column in self.inputs}
        texts[cue.stored_in] = [
            "".join(span.text for span in _marked(text, cue.word) if not span.marked)
            for text in texts[cue.stored_in]
        ]
        return pa.table(texts)

    def show(self, row: Row, cue: Word | None) -> list[Span]:
        spans = []
        for column in self.inputs:
            word = cue.word if cue is not None and cue.stored_in == column else None
            spans += [*_excerpt(" ".join(str(row[column]).split()), word), Span("\n")]
        return spans[:-1]


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(word.lower() for word in split_words(text)))


def _marked(text: str, word: str | None) -> list[Span]:
    """The whole text, with each use of the word marked."""
    spans, start = [], 0
    for match in WORD.finditer(text.replace("’", "'")):
        if match[0].lower() == word:
            spans += [Span(text[start : match.start()]), Span(text[slice(*match.span())], True)]
            start = match.end()
    return [*spans, Span(text[start:])]


def _excerpt(text: str, word: str | None) -> list[Span]:
    """What lies around the word's first use, or else the start."""
    spans = _marked(text, word)
    if len(spans) == 1:
        return [Span(_start(text, 2 * CHARACTERS_AROUND))]
    before, first, *rest = spans
    after = "".join(span.text for span in rest)
    end = _start(before.text[::-1], CHARACTERS_AROUND)[::-1]
    return [Span(end), first, *_marked(_start(after, CHARACTERS_AROUND), word)]


def _start(text: str, characters: int) -> str:
    """It is cut between words, unless they are very long."""
    if len(text) <= characters:
        return text
    return re.sub(r" \S{0,20}$", "", text[:characters]) + "…"
