"""Finds cues in text: words, phrases, length, and for pairs each text alone and the overlap."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mce.artifacts.views import term_marker
from mce.cues.cues import Cue, CueFinder, Holders, Row, Span
from mce.cues.measures import Measure, measure_cues
from mce.data.shortcuts import word_pattern
from mce.estimators.folds import Problem, deal_folds
from mce.estimators.linear import cross_validate
from mce.tasks.word_splitting import split_words

LEAST_USES, MOST_WORDS = 5, 20_000
CHARACTERS_AROUND = 55
PRECISION = 10
TOPIC_WORDS, WORDS_A_TOPIC, COMMONEST_SHARE = 1000, 4, 0.35


@dataclass(frozen=True, kw_only=True)
class Word(Cue):
    """Is any of some words, or two in a row. `stored_in` is the text of a pair that has it."""

    words: tuple[str, ...]
    stored_in: str


@dataclass(frozen=True, kw_only=True)
class Alone(Cue):
    """Holds where a bag of words that reads only one text of a pair guesses this label."""

    stored_in: str


class WordFinder(CueFinder[Word | Alone | Measure]):
    rows_tried = 24
    removal = "the word is deleted"

    def __init__(self, names: Sequence[str], train: pa.Table, labels: Sequence[str] = ()) -> None:
        self.names, self.train = names, train
        self.inputs = [f"text{side}" for side in range(len(names))]
        self.cues, self.readers = list(measure_cues(self._measures(train))), {}
        for name, stored_in in zip(names, self.inputs, strict=True):
            texts, where = train[stored_in].to_pylist(), f" in {name}" * (len(names) > 1)
            uses = Counter(term for text in texts for term in _terms(text))
            common = itertools.takewhile(
                lambda use: use[1] >= LEAST_USES, uses.most_common(2 * MOST_WORDS)
            )
            self.cues += [_word_cue((term,), stored_in, where) for term, _ in common]
            self.cues += [_word_cue(words, stored_in, where) for words in _topics(texts)]
            if len(names) > 1 and labels:
                self.readers[stored_in] = _Reader(texts, train["label"].to_numpy(), len(labels))
                about: dict[str, Any] = {
                    "subject": f"{name} alone",
                    "family": stored_in,
                    "stored_in": stored_in,
                }
                self.cues += [
                    Alone(
                        name=f"{name} alone suggesting {label}",
                        flags=(f"column:{name}",),
                        guess=n,
                        **about,
                    )
                    for n, label in enumerate(labels)
                ]

    def find(self, cues: Sequence[Word | Alone | Measure], rows: pa.Table) -> Iterator[Holders]:
        having: dict[tuple[str, str], list[int]] = defaultdict(list)
        for column in self.inputs:
            own = (cue for cue in cues if isinstance(cue, Word) and cue.stored_in == column)
            wanted = {word for cue in own for word in cue.words}
            for number, text in enumerate(rows[column].to_pylist() if wanted else ()):
                for term in wanted.intersection(_terms(text)):
                    having[column, term].append(number)
        measures = self._measures(rows) if any(isinstance(c, Measure) for c in cues) else {}
        for cue in cues:
            if isinstance(cue, Word):
                numbers = {n for word in cue.words for n in having[cue.stored_in, word]}
                yield Holders(np.array(sorted(numbers), int))
            elif isinstance(cue, Measure):
                yield cue.holders(measures)
            else:
                reader = self.readers[cue.stored_in]
                guesses = (
                    reader.unseen if rows is self.train else reader(rows[cue.stored_in].to_pylist())
                )
                yield Holders(np.flatnonzero(guesses == cue.guess))

    def without(self, cue: Cue, rows: pa.Table, others: pa.Table) -> pa.Table | None:
        if not isinstance(cue, Word):
            return None
        texts = {column: rows[column].to_pylist() for column in self.inputs}
        texts[cue.stored_in] = [
            word_pattern(*cue.words).sub("", text) for text in texts[cue.stored_in]
        ]
        return pa.table(texts)

    def _measures(self, rows: pa.Table) -> dict[str, np.ndarray]:
        words = [
            [split_words(text.lower()) for text in rows[name].to_pylist()] for name in self.inputs
        ]
        measures = {
            f"the number of words in {name}": np.array([*map(len, texts)])
            for name, texts in zip(self.names, words, strict=True)
        }
        if len(words) > 1:
            shares = [len({*a} & {*b}) / max(1, len({*b})) for a, b in zip(*words, strict=True)]
            measures[f"the word overlap of {self.names[1]} with {self.names[0]}"] = np.array(shares)
        return measures

    def show(self, row: Row, cue: Cue | None) -> list[Span]:
        spans = []
        for column in self.inputs:
            words = cue.words if isinstance(cue, Word) and cue.stored_in == column else ()
            spans += [*_excerpt(" ".join(str(row[column]).split()), words), Span("\n")]
        return spans[:-1]


class _Reader:
    """Guesses the label from one text's words.

    `unseen` has the training rows' guesses out of fold.
    """

    def __init__(self, texts: list[str], labels: np.ndarray, classes: int) -> None:
        self.mark, problem = term_marker(texts), Problem.plain(labels, classes, deal_folds(labels))
        self.model, logits, _ = cross_validate(self.mark(texts), problem, [PRECISION / len(texts)])
        self.unseen = logits.argmax(1)

    def __call__(self, texts: list[str]) -> np.ndarray:
        return np.asarray(self.model.logits(self.mark(texts)).argmax(1))


def _word_cue(words: tuple[str, ...], stored_in: str, where: str) -> Word:
    parts = words[0].split() if " " in words[0] else []
    kind = "any of" if len(words) > 1 else "the phrase" if parts else "the word"
    title = f"{kind} “{' / '.join(words)}”{where}"
    return Word(
        name=title,
        subject=title,
        family=title,
        flags=() if "," in words[0] else (f"words:{','.join(words)}",),
        parts=tuple(f"the word “{word}”{where}" for word in parts),
        members=frozenset(words if len(words) > 1 else ()),
        words=words,
        stored_in=stored_in,
    )


def _topics(texts: list[str]) -> list[tuple[str, ...]]:
    """Join each word to those that keep the most similar company, as its synonyms do."""
    bags = [
        {word for word in split_words(text.lower()) if word[1:].isalpha()} for text in texts[:5000]
    ]
    uses = Counter(word for bag in bags for word in sorted(bag)).most_common()
    words = [w for w, count in uses if 3 * LEAST_USES <= count <= COMMONEST_SHARE * len(bags)][
        :TOPIC_WORDS
    ]
    if len(words) < 10 * WORDS_A_TOPIC:
        return []
    company = np.corrcoef([[word in bag for bag in bags] for word in words]) - np.eye(len(words))
    nearest = np.sort(np.argsort(-np.corrcoef(company))[:, :WORDS_A_TOPIC])
    return list(dict.fromkeys(tuple(words[number] for number in topic) for topic in nearest))


def _terms(text: str) -> list[str]:
    words = split_words(text.lower())
    return list(dict.fromkeys([*words, *map(" ".join, itertools.pairwise(words))]))


def _marked(text: str, words: Sequence[str]) -> list[Span]:
    """The whole text, with each use of the word marked."""
    spans, start = [], 0
    for match in word_pattern(*words).finditer(text) if words else ():
        spans += [Span(text[start : match.start()]), Span(match[0], True)]
        start = match.end()
    return [*spans, Span(text[start:])]


def _excerpt(text: str, words: Sequence[str]) -> list[Span]:
    """What lies around the word's first use, or else the start."""
    spans = _marked(text, words)
    if len(spans) == 1:
        return [Span(_start(text, 2 * CHARACTERS_AROUND))]
    before, first, *rest = spans
    after = "".join(span.text for span in rest)
    end = _start(before.text[::-1], CHARACTERS_AROUND)[::-1]
    return [Span(end), first, *_marked(_start(after, CHARACTERS_AROUND), words)]


def _start(text: str, characters: int) -> str:
    """It is cut between words, unless they are very long."""
    if len(text) <= characters:
        return text
    return re.sub(r" \S{0,20}$", "", text[:characters]) + "…"
