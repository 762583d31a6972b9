"""How cues stand in each other split, and within each group."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mce.cues.cues import Holders
from mce.cues.tally import FAILING, Standing, Tally
from mce.data.splits import DEV_SPLITS

MOST_GROUPS = 12
# Only these splits bear on a ranking or on advice. Every other is a test split.
CONSULTED = ("train", *DEV_SPLITS)


class Elsewhere(NamedTuple):
    """`place` is a split or a group."""

    place: str
    tally: Tally
    standing: Standing
    is_group: bool

    @property
    def fails(self) -> bool:
        return self.standing in FAILING


class Places:
    """Rows by split and by group. Here a group spans the labels and the splits, as `sex=f` does."""

    def __init__(
        self, splits: Mapping[str, pa.Table], labels: Sequence[str], group_names: Sequence[str]
    ) -> None:
        self.labels = {name: rows["label"].to_numpy() for name, rows in splits.items()}
        self.groups: dict[str, dict[str, np.ndarray]] = {}
        sizes = Counter[str]()
        for split, rows in splits.items():
            for group, members in _groups(rows, labels, group_names):
                self.groups.setdefault(group, {})[split] = members
                sizes[group] += int(members.sum())
        largest = dict(sizes.most_common(MOST_GROUPS))
        self.groups = {group: self.groups[group] for group in sorted(largest)}

    def compare(
        self, holders: Mapping[str, Holders], label: int, in_training: Tally
    ) -> list[Elsewhere]:
        """`holders` are one cue's in each split."""

        def tally(split: str, among: np.ndarray | None = None) -> Tally:
            return Tally.of(holders[split], self.labels[split] == label, among)

        tallies = {split: tally(split) for split in self.labels if split != "train"}
        for group, members in self.groups.items():
            parts = [tally(split, among) for split, among in members.items()]
            tallies[f"group {group}"] = Tally(*map(sum, zip(*parts, strict=True)))
        return [
            Elsewhere(place, found, found.standing(in_training), is_group=place not in self.labels)
            for place, found in tallies.items()
        ]


def _groups(
    rows: pa.Table, labels: Sequence[str], group_names: Sequence[str]
) -> Iterator[tuple[str, np.ndarray]]:
    """Each group and a mask of its members. A study's own groups are named `label, group`."""
    if not group_names:
        return
    if "member0" in rows.column_names:
        for place, name in enumerate(group_names[: len(group_names) // len(labels)]):
            yield name.removeprefix(f"{labels[0]}, "), rows[f"member{place}"].to_numpy()
    elif "group" in rows.column_names:
        codes, first, inverse = np.unique(rows["group"], return_index=True, return_inverse=True)
        titles = [
            group_names[code].removeprefix(f"{labels[label]}, ")
            for code, label in zip(codes, rows["label"].to_numpy()[first], strict=True)
        ]
        for title in dict.fromkeys(titles):
            yield title, np.array([each == title for each in titles])[inverse]
