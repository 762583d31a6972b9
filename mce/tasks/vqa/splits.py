"""A corpus as five splits, and side tables of answers, question types, words and regions."""

import functools
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import scipy

from mce.core.clustered import OWN_CLUSTERS
from mce.data.files import fingerprint
from mce.errors import InputError
from mce.tasks.parts import TaskData
from mce.tasks.source import SPLITS, Source
from mce.tasks.vqa.corpus import Corpus, published_corpus
from mce.tasks.vqa.easy import easy_corpus
from mce.tasks.vqa.questions import ANSWER_TYPES, Question
from mce.tasks.vqa.regions import region_tables
from mce.training.seeds import generator

# Raise this when the same files would give other examples.
RECIPE = 1
# A held-out split never takes more than this share of its part. The rest is `train` or `ood_test`.
SHARES = {"id_test": 0.1, "id_dev": 0.1, "ood_dev": 0.25}
MOST = {
    "smoke": {"train": 240, "id_test": 60, "id_dev": 60, "ood_dev": 60, "ood_test": 60},
    "quick": {
        "train": 20_000,
        "id_test": 2_000,
        "id_dev": 2_000,
        "ood_dev": 1_500,
        "ood_test": 4_500,
    },
    "paper": {"id_test": 40_000, "id_dev": 10_000, "ood_dev": 40_000},
}
# A candidate is the commonest answer to at least this many training questions.
LEAST_USES = {"smoke": 1, "quick": 9, "paper": 9}
SCHEMA = pa.schema(
    {
        **dict.fromkeys(("id", "image", "question_type", "answer_type", "label"), pa.int64()),
        "question": pa.string(),
        "answers": pa.list_(pa.int32()),
        "scores": pa.list_(pa.float32()),
    }
)


class VQAData(TaskData):
    def source(self, preset: str, path: str | None) -> Source:
        corpus = easy_corpus() if path is None and preset != "paper" else published_corpus(path)
        tables = Tables(corpus, preset)
        return Source(
            fingerprint("vqa-cp", RECIPE, corpus.fingerprint, MOST[preset]),
            {name: functools.partial(tables.split, name) for name in SPLITS},
            corpus.name,
            OWN_CLUSTERS + 1,
            side_tables={
                name: getattr(tables, name) for name in ("answers", "types", "words", "regions")
            },
            train_groups=len(ANSWER_TYPES),
            streamed=preset == "paper",
        )


class Tables:
    """The files are read when the first table is asked for."""

    def __init__(self, corpus: Corpus, preset: str) -> None:
        self.corpus, self.preset = corpus, preset

    @functools.cached_property
    def questions(self) -> dict[str, list[Question]]:
        most, found = MOST[self.preset], {}
        for read, names in (
            (self.corpus.train, ("id_test", "id_dev", "train")),
            (self.corpus.test, ("ood_dev", "ood_test")),
        ):
            part, start = read(), 0
            order = generator(0, f"vqa/{names[-1]}").permutation(len(part))
            for name in names:
                size = min(most.get(name, len(part)), int(SHARES.get(name, 1) * len(part)))
                found[name] = [part[i] for i in np.sort(order[start : start + size])]
                start += size
        return found

    @functools.cached_property
    def candidates(self) -> dict[str, int]:
        if self.corpus.answers is not None:
            answers = self.corpus.answers()
        else:
            uses = Counter(next(iter(question.scores)) for question in self.questions["train"])
            answers = [a for a, count in uses.most_common() if count >= LEAST_USES[self.preset]]
        if len(answers) < 2:
            raise InputError("Fewer than two answers are common enough to learn. Give more data.")
        return {answer: number for number, answer in enumerate(answers)}

    @functools.cached_property
    def type_numbers(self) -> dict[str, int]:
        names = {question.question_type for part in self.questions.values() for question in part}
        return {name: number for number, name in enumerate(sorted(names))}

    def split(self, name: str) -> Iterator[pa.Table]:
        rows = []
        for question in self.questions[name]:
            scores = self._scores(question)
            rows.append(
                {
                    "id": question.id,
                    "image": question.image,
                    "question_type": self.type_numbers[question.question_type],
                    "answer_type": question.answer_type,
                    "label": max(scores, key=lambda a: (scores[a], -a), default=-1),
                    "question": question.text,
                    "answers": list(scores),
                    "scores": list(scores.values()),
                }
            )
        yield pa.Table.from_pylist(rows, SCHEMA)

    def answers(self) -> Iterator[pa.Table | str]:
        test = self.questions["ood_test"]
        best = sum(max(self._scores(q).values(), default=0) for q in test) / max(1, len(test))
        yield f"The {len(self.candidates):,} candidate answers allow {best:.1%} on ood_test."
        yield pa.table({"answer": list(self.candidates)})

    def types(self) -> Iterator[pa.Table]:
        """The bias-only model: each type's mean scores, with an added example at the mean."""
        train = self.questions["train"]
        totals = np.zeros((len(self.type_numbers), len(self.candidates)))
        counts = np.ones((len(totals), 1))
        for question in train:
            row, scores = self.type_numbers[question.question_type], self._scores(question)
            totals[row, list(scores)] += list(scores.values())
            counts[row] += 1
        overall = (totals.sum(0) + 0.1) / (len(train) + 0.2)
        log_odds = scipy.special.logit((totals + overall) / counts).astype(np.float32)
        yield pa.table({"question_type": list(self.type_numbers), "log_odds": list(log_odds)})

    def words(self) -> Iterator[pa.Table]:
        texts = (question.text.lower() for question in self.questions["train"])
        counts = Counter(word for text in texts for word in re.findall(r"\w+|[^\w\s]", text))
        yield pa.table({"word": [word for word, _ in counts.most_common()]})

    def regions(self) -> Iterator[pa.Table]:
        images = {question.image for part in self.questions.values() for question in part}
        return region_tables(self.corpus.regions(images))

    def _scores(self, question: Question) -> dict[int, float]:
        known = self.candidates
        return {known[a]: score for a, score in question.scores.items() if a in known}
