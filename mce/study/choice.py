"""Choosing at a price: a remedy replaces plain training only if it is cheap and clearly better.

All of it reads dev splits alone. docs/auto.md gives the reasons for the rules.
"""

from statistics import fmean, stdev
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import scipy

from mce.metrics.inferred import INFERRED
from mce.study.declaration import BASELINE
from mce.study.price import judging_split, price_metric, within
from mce.study.state import Finalist
from mce.study.statistics import ZERO

if TYPE_CHECKING:
    from mce.study.results import Results

CLEAR = 0.95
Objection = Literal["costly", "no other signal", "unclear"]


class Challenge(NamedTuple):
    """A setting against plain training, on dev data.

    `loss` is how far it is behind the best plain model in domain. `gain` is in the objective, and
    positive if it is better. `confidence` is the chance, over examples and seeds, that it is.
    """

    finalist: Finalist
    loss: float
    gain: float
    confidence: float
    objection: Objection | None


class Choice(NamedTuple):
    """`challenge` is the winner's if that is a remedy, and else the best remedy's, if any."""

    winner: Finalist
    plain: Finalist
    split: str
    challenge: Challenge | None


def choose(results: "Results", task: str) -> Choice | None:
    """None until some plain training has all its seeds."""
    whole = [each for each in results.whole_finalists() if each.task == task]
    plains = [each for each in whole if each.method == BASELINE]
    if not plains:
        return None
    judge = _Judge(results, plains)
    # A tuned one that is ahead by an example or two may well be far behind out of domain.
    start = next(each for each in plains if within(judge.loss(each), results.state.max_id_loss))
    tuned = judge.challenges(plains, start)
    plain = next((each.finalist for each in tuned if not each.objection), start)
    # A remedy must also be ahead of any plain training that it could have been tuned into.
    bar = max([judge.merit(plain), *(judge.merit(c.finalist) for c in tuned if judge.cheap(c))])
    remedies = judge.challenges([each for each in whole if each.method != BASELINE], plain, bar)
    for challenge in remedies:
        if challenge.objection is None:
            return Choice(challenge.finalist, plain, judge.split, challenge)
    nearest = min(remedies, key=lambda each: not judge.cheap(each), default=None)
    return Choice(plain, plain, judge.split, nearest)


class _Judge:
    def __init__(self, results: "Results", plains: list[Finalist]) -> None:
        self.results, self.metric = results, results.objective.metric
        self.best_in_domain = max(plains, key=self.in_domain)
        task = self.best_in_domain.task
        self.reference = results.reference(task)
        default = results.finished_runs(results.default(task) or self.best_in_domain)
        self.split = judging_split(results.objective.split, default, self.reference)

    def in_domain(self, finalist: Finalist) -> float:
        return fmean(self.results.values(finalist, "id_dev", price_metric(self.metric)).values())

    def loss(self, finalist: Finalist) -> float:
        return self.in_domain(self.best_in_domain) - self.in_domain(finalist)

    def merit(self, finalist: Finalist) -> float:
        return self.metric.merit(fmean(self.results.values(finalist, self.split).values()))

    def cheap(self, challenge: Challenge) -> bool:
        return challenge.objection != "costly"

    def challenges(
        self, finalists: list[Finalist], plain: Finalist, bar: float = -np.inf
    ) -> list[Challenge]:
        """The best first."""
        others = [each for each in finalists if each.runs != plain.runs]
        ranked = sorted(others, key=self.merit, reverse=True)
        return [self._challenge(each, plain, bar) for each in ranked]

    def _challenge(self, finalist: Finalist, plain: Finalist, bar: float) -> Challenge:
        loss, confidence = self.loss(finalist), self._confidence(finalist, plain)
        objection: Objection | None = None
        if not within(loss, self.results.state.max_id_loss):
            objection = "costly"
        elif self._only_guesses(finalist):
            objection = "no other signal"
        elif confidence < CLEAR or self.merit(finalist) <= bar:
            objection = "unclear"
        gain = self.merit(finalist) - self.merit(plain)
        return Challenge(finalist, loss, gain, confidence, objection)

    def _only_guesses(self, finalist: Finalist) -> bool:
        """Where the reference is wrong. Then its cue is all that the inputs say of the label."""
        found = self.results.values(finalist, INFERRED, "conflict_accuracy").values()
        return bool(self.reference and found and fmean(found) <= 1 / self.reference.classes)

    def _confidence(self, finalist: Finalist, plain: Finalist) -> float:
        """For each resample of the examples, the t distribution over seeds says how sure it is."""
        results, sign = self.results, self.metric.merit(1)
        by_seed = [sign * gain for gain in results.gains(finalist, plain, self.split)]
        resampled = results.resampled_gain(finalist, plain, self.split)
        gains = sign * resampled.values[np.isfinite(resampled.values)] if resampled else np.zeros(0)
        gains = gains if len(gains) else np.array([fmean(by_seed)])
        error = stdev(by_seed) / len(by_seed) ** 0.5 if len(by_seed) > 1 else 0.0
        if error < ZERO:
            return float(np.mean(gains > ZERO))
        return float(scipy.stats.t.cdf(gains / error, len(by_seed) - 1).mean())
