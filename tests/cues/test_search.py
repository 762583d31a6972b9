"""The search finds what is there, and with random labels nothing."""

import numpy as np

from mce.cues.cues import Cue, Holders
from mce.cues.search import search


def found(masks, labels, families=None):
    """`masks` says by name which rows have each cue."""
    cues = [Cue(name=n, subject=n, family=(families or {}).get(n, n)) for n in masks]
    holders = [Holders(np.flatnonzero(mask)) for mask in masks.values()]
    return search(cues, holders, labels, labels.max() + 1)


def test_of_many_cues_only_the_true_one_is_found_and_none_with_shuffled_labels():
    rng, labels = np.random.default_rng(0), np.arange(600) % 3
    masks = {f"noise {n}": rng.random(600) < rng.uniform(0.01, 0.5) for n in range(200)}
    masks["rare"] = (labels == 2) & (np.arange(600) < 60)
    (match,) = found(masks, labels)
    assert (match.cue.name, match.label, match.counts.tolist()) == ("rare", 2, [0, 0, 20])
    assert match.tally == (20, 20, 180, 580)
    assert sum(bool(found(masks, rng.permutation(labels))) for _ in range(20)) <= 1


def test_cues_are_ranked_and_a_family_gives_its_best():
    rows = np.arange(400)
    masks = {"under 60": rows < 60, "other": rows >= 300, "under 180": rows < 180}
    matches = found(masks, rows // 200, {"under 60": "age", "under 180": "age"})
    assert [(match.cue.name, match.label) for match in matches] == [("under 180", 0), ("other", 1)]


def test_one_example_of_a_rare_label_does_not_hide_a_cue_for_a_common_one():
    labels = np.array([2] + [0] * 5_000 + [1] * 5_000)
    (match,) = found({"cue": np.arange(len(labels)) < 60}, labels)
    assert match.label == 0
