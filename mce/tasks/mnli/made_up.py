"""Pairs from templates, so that `smoke` needs no files. Negation mostly marks a contradiction."""

import pyarrow as pa

from mce.tasks.mnli.pairs import HEURISTICS
from mce.training.seeds import generator

PEOPLE = ("doctor", "judge", "artist", "student", "lawyer", "banker")
VERBS = ("saw", "helped", "thanked", "called")


def made_up_pairs(split: str, count: int) -> pa.Table:
    rng, rows = generator(0, f"pairs/{split}"), []
    for index in range(count):
        (first, second, third), verb = rng.permutation(PEOPLE)[:3], rng.choice(VERBS)
        label = index % (2 if split == "hans" else 3)
        hypotheses = (
            f"The {first} {verb} someone.",
            f"The {second} {verb} the {first}." if split == "hans" else f"A {third} was there too.",
            f"The {first} never {verb} the {second}.",
        )
        row: dict[str, object] = {
            "premise": f"The {first} {verb} the {second}.",
            "hypothesis": hypotheses[label],
        }
        if split == "hans":
            row["heuristic"] = index % len(HEURISTICS)
        elif index % 5 == 0:  # here only the premise tells
            row["hypothesis"] = f"The {first} {verb} the {second}."
            row["premise"] = (row["hypothesis"], hypotheses[1], hypotheses[2])[label]
        rows.append(row | {"label": label})
    return pa.Table.from_pylist(rows)
