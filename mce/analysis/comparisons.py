"""Paired comparisons of a study's candidates, by its objective, corrected for their number."""

from collections.abc import Sequence
from dataclasses import dataclass

from mce.analysis.ranking import weighed_choice
from mce.analysis.results import Results, remembered
from mce.metrics import statistics
from mce.metrics.base import Metric
from mce.metrics.statistics import Estimate
from mce.options import BASELINE
from mce.store.state import Candidate


@dataclass(frozen=True)
class Comparison:
    """A paired difference in a metric: one setting's value less another's.

    `p` is Holm-adjusted for a `family` of that many comparisons, and None without an interval.
    `sampled` says what the test split is a sample of: examples or subjects.
    """

    metric: Metric
    gain: Estimate
    p: float | None
    family: int
    sampled: str = "examples"

    @property
    def is_better(self) -> bool:
        return self.metric.signed(self.gain.mean) > 0

    @property
    def distinguishable(self) -> bool:
        return self.p is not None and self.p < statistics.LEVEL

    @property
    def is_lost_to_correction(self) -> bool:
        """Whether it would be distinguishable if it were the only comparison."""
        alone = statistics.p_value(self.gain)
        return alone is not None and alone < statistics.LEVEL and not self.distinguishable

    @property
    def advice(self) -> str:
        """Say what would help to tell the two apart, by the larger part of the interval."""
        of_seeds, of_examples = self.gain.seed_error, self.gain.example_error
        assert of_seeds is not None and of_examples is not None
        if of_examples.margin() > of_seeds.margin():
            return f"more test {self.sampled} would narrow it most"
        seeds = statistics.seeds_to_settle(self.gain, self.family)
        return (
            f"about {seeds} seeds would settle it" if seeds else "more seeds would narrow it most"
        )


def baseline(results: Results, dataset: str) -> Candidate | None:
    """Give an ablation's reference cell, or else plain training, as tuned if it was.

    If its default does better in the test, then that: tuning by chance must not make a gain.
    """
    if factors := results.state.factors:
        cells = results.state.families()[results.state.datasets[dataset].family]
        return next(c for c in cells if all(c.levels[key] == factors[key][0] for key in factors))
    tuned, split = (dataset, BASELINE, results.objective.split), results.test_split(dataset)
    default = results.default(dataset)
    if default is None and (choice := weighed_choice(results, dataset)):
        return choice.plain
    for candidate in results.state.candidates if results.state.tuned_baseline else ():
        if (candidate.dataset, candidate.method, candidate.rule) == tuned:
            gains = results.gains(candidate, default, split) if default else []
            return default if results.objective.metric.signed(sum(gains)) < 0 else candidate
    return default


def versus_baseline(results: Results, candidate: Candidate, split: str) -> Comparison | None:
    """Corrected for all the study's comparisons with a baseline on this split."""
    return _against_baselines(results, split).get(candidate.runs[0])


@remembered
def _against_baselines(results: Results, split: str) -> dict[str, Comparison]:
    pairs = [(each, baseline(results, each.dataset)) for each in results.state.candidates]
    return _compare(results, pairs, split)


def versus_default(results: Results, candidate: Candidate, split: str) -> Comparison | None:
    """A tuned setting against its method's default, corrected for all those of its rule."""
    alike = [other for other in results.state.candidates if other.rule == candidate.rule]
    pairs = [(other, results.default(other.dataset, other.method)) for other in alike]
    return _compare(results, pairs, split).get(candidate.runs[0])


def _compare(
    results: Results, pairs: Sequence[tuple[Candidate, Candidate | None]], split: str
) -> dict[str, Comparison]:
    """By first run, so that a setting that two rules chose counts once."""
    gains = {}
    for candidate, other in pairs:
        if (
            other
            and other.runs != candidate.runs
            and (gain := results.gain(candidate, other, split))
        ):
            sampled = "subjects" if results.subject_count(candidate.dataset, split) else "examples"
            gains[candidate.runs[0]] = gain, sampled
    alone = {key: statistics.p_value(gain) for key, (gain, _) in gains.items()}
    tested = {key: p for key, p in alone.items() if p is not None}
    adjusted = dict(zip(tested, statistics.holm(list(tested.values())), strict=True))
    return {
        key: Comparison(results.objective.metric, gain, adjusted.get(key), len(tested), sampled)
        for key, (gain, sampled) in gains.items()
    }
