"""Which rows are in which split."""

import numpy as np

from mce.errors import InputError
from mce.tasks.own.sheet import Sheet, distinct, plain_name
from mce.tasks.source import SPLITS
from mce.training.seeds import generator

SPLIT_WORDS = {
    **{name: name for name in SPLITS},
    **dict.fromkeys(("val", "valid", "validation", "dev"), "dev"),
    **{"training": "train", "test": "test", "testing": "test"},
    **{"id_val": "id_dev", "ood_val": "ood_dev"},
}
SPLIT_NUMBERS = {"0": "train", "1": "dev", "2": "test"}  # as in Waterbirds
# A missing split takes this share of another's rows.
CARVED = [
    ("id_test", "train", 0.15),
    ("id_dev", "train", 0.15),
    ("ood_dev", "ood_test", 1 / 3),
    ("ood_test", "ood_dev", 2 / 3),
]


def partition(
    sheet: Sheet, column: str | None, strata: np.ndarray, identity: np.ndarray
) -> dict[str, np.ndarray]:
    """Rows with the same `identity` are one example. A split that we draw never parts them."""
    splits = _given(sheet, column) if column else {"train": np.arange(len(sheet))}
    if "train" not in splits:
        raise InputError(f"No row of {sheet.name} is for training. Add some, or use --split none.")
    if 2 * len(np.unique(identity)) < len(sheet):  # few distinct inputs, so repeats are natural
        sheet.notes.append("Most rows repeat another's inputs, so the splits share inputs.")
        identity = np.arange(len(sheet))
    places, taken, drawn = {}, dict.fromkeys(SPLITS, 0.0), []
    for name, parent, share in CARVED:
        if name not in splits and parent in splits and parent not in drawn:
            if parent not in places:
                places[parent] = splits[parent], _places(splits[parent], strata, identity)
            rows, place = places[parent]
            start, taken[parent] = taken[parent], taken[parent] + share
            splits[name] = rows[(place >= start) & (place < taken[parent])]
            splits[parent] = rows[place >= taken[parent]]
            drawn.append(name)
            if not (len(splits[name]) and len(splits[parent])):
                raise InputError(f"There are too few rows to draw {name} from {parent}. Add some.")
    if drawn:
        sheet.notes.append(f"Drawn by a fixed seed, stratified: {', '.join(drawn)}.")
    splits = {name: splits[name] for name in SPLITS if name in splits}
    sheet.notes += repeats(sheet, splits, identity)
    return splits


def repeats(sheet: Sheet, splits: dict[str, np.ndarray], identity: np.ndarray) -> list[str]:
    """A warning, if an example is in two splits."""
    split_of, names = np.zeros(len(sheet), np.int64), list(splits)
    for number, rows in enumerate(splits.values()):
        split_of[rows] = number
    _, first, inverse = np.unique(identity, return_index=True, return_inverse=True)
    earlier = first[inverse]
    if not len(again := np.flatnonzero(split_of != split_of[earlier])):
        return []

    def detail(row: int) -> str:
        other = earlier[row]
        return f" ({names[split_of[row]]}) repeats {sheet.where(other)} ({names[split_of[other]]})"

    listed = sheet.listing(again, detail)
    return [f"Warning: the same example is in two splits, which flatters the scores: {listed}."]


def _given(sheet: Sheet, column: str) -> dict[str, np.ndarray]:
    words, codes = distinct(sheet.columns[column], lambda text: plain_name(text).removesuffix(".0"))
    if set(words) == {"0", "1"}:
        raise InputError(f"The split is 0 or 1 in {column!r}. Write train, val or test instead.")
    names = [(SPLIT_WORDS | SPLIT_NUMBERS).get(word, "") for word in words]
    fix = "Write train, val or test; id_dev, ood_dev, id_test or ood_test; or use --split none."
    sheet.refuse(np.array([not name for name in names])[codes], column, "Unknown split", fix)
    # In WILDS, val and test are out of domain wherever there are id_ splits beside them.
    domain = "ood_" if any(name.startswith("id_") for name in names) else "id_"
    named = np.array([domain + name if name in ("dev", "test") else name for name in names])
    return {str(name): np.flatnonzero((named == name)[codes]) for name in set(named)}


def _places(rows: np.ndarray, strata: np.ndarray, identity: np.ndarray) -> np.ndarray:
    """Each row's place from 0 to 1, evenly spread over the examples of its stratum."""
    _, first, example = np.unique(identity[rows], return_index=True, return_inverse=True)
    of, order = strata[rows[first]], generator(0, "splits").permutation(len(first))
    order = order[np.argsort(of[order], kind="stable")]
    sizes, places = np.bincount(of), np.zeros(len(first))
    ranks = np.arange(len(order)) - (sizes.cumsum() - sizes)[of[order]]
    places[order] = (ranks + 0.5) / sizes[of[order]]
    found: np.ndarray = places[example]
    return found
