"""Count how often a study's test rejects a true null, in simulated studies.

    python benchmarks/intervals.py [STUDIES]

Two methods are equally accurate. On a test split, each example is a win, a tie or a loss for the
first, and a subject's examples go the same way more often than not. Each seed adds its own noise.
"""

import itertools
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mce.metrics.resampling import Resamples
from mce.metrics.statistics import Error, estimate, example_error, p_value

LEVELS = (0.05, 0.001)
SEEDS = (2, 3, 4, 10)
# The seeds' standard error over the examples'.
RATIOS = (0.1, 1, 3, 10)
# The number of examples of each subject.
SPLITS = {
    "no subjects": [1] * 200,
    "5 subjects": [40] * 5,
    "40 unequal subjects": [1, 2, 4, 13] * 10,
}
AT_ONCE = 1000


class Case(NamedTuple):
    split: str
    seeds: int
    ratio: float


def rejections(studies: int) -> Iterator[tuple[Case, list[int]]]:
    """Give each case with the number of its studies that reject at each of the `LEVELS`."""
    rng = np.random.default_rng(0)
    for split, sizes in SPLITS.items():
        gains, errors = zip(*_test_splits(sizes, studies, rng), strict=True)
        for seeds, ratio in itertools.product(SEEDS, RATIOS):
            noise = rng.normal(0, ratio * np.std(gains) * seeds**0.5, (studies, seeds))
            estimates = filter(None, map(estimate, np.array(gains)[:, None] + noise, errors))
            p = np.array([p_value(gain) for gain in estimates if gain.low * gain.high > 0])
            yield Case(split, seeds, ratio), [int((p < level).sum()) for level in LEVELS]


def _test_splits(
    sizes: list[int], studies: int, rng: np.random.Generator
) -> Iterator[tuple[float, Error | None]]:
    """Draw the gain on each study's examples, and bootstrap its error as a study does."""
    subjects = np.arange(len(sizes)).repeat(sizes)
    resamples = Resamples(subjects, np.random.RandomState(0))
    study, row = np.indices((AT_ONCE, len(subjects))).reshape(2, -1)
    for _ in range(studies // AT_ONCE):
        leads = rng.normal(size=(AT_ONCE, len(sizes)))[study, subjects[row]]
        leads += rng.normal(size=len(leads))
        for gain in resamples.means(np.sign(leads) * (abs(leads) > 1.5), study, row).values():
            yield gain.values[0], example_error(gain._replace(values=gain.values[1:]), True)


if __name__ == "__main__":
    studies = AT_ONCE * (int(sys.argv[1] if len(sys.argv) > 1 else 50_000) // AT_ONCE)
    print(f"The worst rates over {len(RATIOS)} ratios of the errors, in {studies:,} studies each")
    for (split, seeds), cases in itertools.groupby(rejections(studies), lambda case: case[0][:2]):
        worst = np.max([counts for _, counts in cases], 0) / studies
        rates = (f"p < {level}: {rate:.3%}" for level, rate in zip(LEVELS, worst, strict=True))
        print(f"{split:<20} {seeds:>2} seeds ", *rates, sep="  ")
