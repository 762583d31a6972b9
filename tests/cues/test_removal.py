"""Leaning, on models whose rule is known."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import torch

from mce.cues.removal import LEAST_ROWS, leaning
from mce.cues.words import WordFinder


def reading(*words):
    """A model that gives label 1 a probability of 0.9 if it sees any of the words, and else 0.2."""

    def predict(texts):
        chances = torch.tensor([0.9 if set(words) & set(text.split()) else 0.2 for text in texts])
        return torch.stack([1 - chances, chances], 1)

    return predict


@pytest.mark.parametrize(
    ("words", "held_out", "strong", "weak", "rows"),
    [
        (["oak"], 30, 0.0, 0.7, 15),
        (["oak", "elm"], 30, 0.7, 0.7, 15),
        (["elm"], 0, 0.0, 0.0, LEAST_ROWS),
    ],
)
def test_it_is_the_fall_in_the_labels_probability(words, held_out, strong, weak, rows):
    task = SimpleNamespace(
        recipe=SimpleNamespace(kind="text"), inputs=lambda rows: rows["text0"].to_pylist()
    )
    models = reading("oak", "elm"), reading("oak")
    fitted = SimpleNamespace(predict_both=lambda texts: [model(texts) for model in models])
    train = pa.table({"text0": np.tile(["oak elm tree", "tree"], 40)})
    finder, splits = WordFinder(["text"], train), {"train": train, "id_dev": train[:held_out]}
    cues = [cue for cue in finder.cues if getattr(cue, "words", [""])[0] in words]
    holders = {split: next(finder.find(cues, table)) for split, table in splits.items()}
    found = leaning(SimpleNamespace(own_task=task, fitted=fitted), finder, cues, 1, splits, holders)
    assert (found.strong.mean, found.weak.mean, found.rows) == pytest.approx((strong, weak, rows))
