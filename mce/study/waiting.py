"""The runs that wait to be trained, in the order in which they should start."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from mce.study.spec import RunSpec


class Job(NamedTuple):
    spec: RunSpec
    tested: bool


class Waiting(Mapping[str, Job]):
    """By key. Taking the next one costs the same however many wait."""

    def __init__(self) -> None:
        self._searched: OrderedDict[str, Job] = OrderedDict()
        self._tested: OrderedDict[str, Job] = OrderedDict()
        self._in_order = True

    def __getitem__(self, key: str) -> Job:
        return self._searched.get(key) or self._tested[key]

    def __iter__(self) -> Iterator[str]:
        return iter([*self._searched, *self._tested])

    def __len__(self) -> int:
        return len(self._searched) + len(self._tested)

    def add(self, key: str, job: Job) -> None:
        (self._tested if job.tested else self._searched)[key] = job
        self._in_order &= not job.tested

    def put_first(self, jobs: Sequence[Job]) -> None:
        for job in reversed(jobs):
            queue = self._tested if job.tested else self._searched
            queue[job.spec.key] = job
            queue.move_to_end(job.spec.key, last=False)

    def remove(self, key: str) -> None:
        del (self._searched if key in self._searched else self._tested)[key]

    def searched(self) -> Iterable[tuple[str, Job]]:
        """As they were asked for."""
        return self._searched.items()

    def tested(self) -> Iterable[tuple[str, Job]]:
        """By seed, so that an unfinished table has about as many in every cell."""
        if not self._in_order:
            by_seed = sorted(self._tested.items(), key=lambda item: item[1].spec.seed)
            self._tested, self._in_order = OrderedDict(by_seed), True
        return self._tested.items()
