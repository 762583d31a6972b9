"""Holds the artifacts that wait to be built, in the order in which they should start."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from enum import IntEnum

from mce.artifacts.base import Artifact
from mce.artifacts.run import RunArtifact


class Lane(IntEnum):
    """`FIRST` is for what others wait for: shared artifacts, and the runs that a selector needs."""

    FIRST, SEARCHED, TESTED = range(3)


class Queue:
    """Taking the next artifact costs the same however many wait."""

    def __init__(self) -> None:
        self._lanes: dict[Lane, OrderedDict[str, Artifact]] = {lane: OrderedDict() for lane in Lane}
        self._lane_of: dict[str, Lane] = {}
        self._in_order = True

    def __len__(self) -> int:
        return sum(map(len, self._lanes.values()))

    def __contains__(self, key: str) -> bool:
        return any(key in lane for lane in self._lanes.values())

    def add(self, artifact: Artifact, lane: Lane) -> None:
        self._lanes[lane][artifact.key], self._lane_of[artifact.key] = artifact, lane
        self._in_order &= lane != Lane.TESTED

    def put_back(self, artifacts: Sequence[Artifact]) -> None:
        for artifact in reversed(artifacts):
            lane = self._lanes[self._lane_of[artifact.key]]
            lane[artifact.key] = artifact
            lane.move_to_end(artifact.key, last=False)

    def remove(self, key: str) -> None:
        del self._lanes[self._lane_of[key]][key]

    def upto(self, last: Lane = Lane.TESTED) -> Iterator[Artifact]:
        """Go through the lanes. Tested runs come by seed, so that a table's cells fill evenly."""
        for lane in list(Lane)[: last + 1]:
            if lane == Lane.TESTED and not self._in_order:
                by_seed = sorted(self._lanes[lane].items(), key=lambda item: _seed(item[1]))
                self._lanes[lane], self._in_order = OrderedDict(by_seed), True
            yield from self._lanes[lane].values()


def _seed(artifact: Artifact) -> int:
    return artifact.spec.seed if isinstance(artifact, RunArtifact) else 0
