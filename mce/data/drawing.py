"""The splits that were not given, drawn from those that were."""

from collections.abc import Mapping

import numpy as np

from mce.data.splits import Splits, in_order
from mce.errors import InputError
from mce.training.seeds import generator

HELD_BACK = 0.15


def draw_splits(
    given: Splits,
    labels: np.ndarray,
    strata: np.ndarray,
    units: np.ndarray,
    cut_test: bool,
    seed: int,
) -> Splits:
    """Rows of one unit stay together. `ood_test` gives up a third for dev only if `cut_test`."""
    wanted = {"train": {name: HELD_BACK for name in ("id_test", "id_dev") if name not in given}}
    if "ood_dev" in given and "ood_test" not in given:
        wanted["ood_dev"] = {"ood_test": 2 / 3}
    if "ood_test" in given and "ood_dev" not in given and cut_test:
        wanted["ood_test"] = {"ood_dev": 1 / 3}
    splits = dict(given)
    for parent, shares in wanted.items():
        if shares:
            splits |= _cut(parent, given[parent], shares, labels, strata, units, seed)
    return in_order(splits)


def _cut(
    parent: str,
    rows: np.ndarray,
    shares: Mapping[str, float],
    labels: np.ndarray,
    strata: np.ndarray,
    units: np.ndarray,
    seed: int,
) -> Splits:
    """Each stratum's units are spread evenly from 0 to 1, and each split takes a stretch."""
    _, first, unit_of = np.unique(units[rows], return_index=True, return_inverse=True)
    stratum, order = strata[rows[first]], generator(seed, "splits").permutation(len(first))
    order = order[np.argsort(stratum[order], kind="stable")]
    sizes, ranks = np.bincount(stratum), np.zeros(len(first))
    ranks[order] = np.arange(len(order)) - (sizes.cumsum() - sizes)[stratum[order]]
    ends = np.cumsum(list(shares.values()))

    stretch = np.searchsorted(ends, (ranks + 0.5) / sizes[stratum], side="right")
    counts = np.bincount(stretch[unit_of], minlength=len(ends) + 1)[:-1]
    targets = len(rows) * np.array(list(shares.values()))
    if (np.abs(counts - targets) > np.maximum(targets / 6, 3)).any() or not counts.all():
        # Small strata all round the same way, or units differ in size. So each stratum gets an
        # offset of its own, and the splits are filled by rows.
        offsets = (generator(seed, "offsets").permutation(len(sizes)) + 0.5) / len(sizes)
        order = np.argsort((ranks + offsets[stratum]) / sizes[stratum], kind="stable")
        stretch = _filled(order, np.bincount(unit_of), targets)
    of_row = stretch[unit_of]
    if parent == "train":  # every class keeps an example to train on
        for label in np.setdiff1d(labels[rows], labels[rows[of_row == len(ends)]]):
            of_row[unit_of == unit_of[np.argmax(labels[rows] == label)]] = len(ends)

    splits = {name: rows[of_row == place] for place, name in enumerate([*shares, parent])}
    if not all(map(len, splits.values())):
        raise InputError(
            f"{len(first):,} examples or subjects in {len(np.unique(labels[rows])):,} classes are "
            f"too few to draw {' and '.join(shares)} from {parent}. Add some, or give those "
            "splits. If the rows have no subjects, give --keep-together none."
        )
    return splits


def _filled(order: np.ndarray, rows_in_unit: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each split in turn takes the units that fit its target, and at least one."""
    split_of = np.full(len(order), len(targets))
    for split, room in enumerate(targets):
        free = order[split_of[order] == len(targets)]
        for unit in free:
            if rows_in_unit[unit] <= room + 0.5:
                split_of[unit] = split
                room -= rows_in_unit[unit]
            if room < 0.5:
                break
        if len(free) and split not in split_of:
            split_of[free[rows_in_unit[free].argmin()]] = split
    return split_of
