"""Paired comparisons of a study's finalists, by its objective, corrected for their number."""

from collections.abc import Sequence
from dataclasses import dataclass

from mce.metrics.base import Metric
from mce.study import statistics
from mce.study.declaration import BASELINE
from mce.study.results import Results
from mce.study.state import Finalist
from mce.study.statistics import Estimate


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
        return self.metric.merit(self.gain.mean) > 0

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


def baseline(results: Results, task: str) -> Finalist | None:
    """Plain training, as tuned on the objective's split if it was.

    If its default does better in the test, then that: tuning by chance must not make a gain.
    """
    tuned, split = (task, BASELINE, results.objective.split), results.test_split(task)
    default = results.default(task)
    for finalist in results.state.arms if results.state.kind in ("ablation", "auto") else ():
        if (finalist.task, finalist.method, finalist.rule) == tuned:
            gains = results.gains(finalist, default, split) if default else []
            return default if results.objective.metric.merit(sum(gains)) < 0 else finalist
    return default


def versus_baseline(results: Results, finalist: Finalist, split: str) -> Comparison | None:
    """Corrected for all the study's comparisons with a baseline on this split."""
    families = results.families
    if split not in families:
        pairs = [(each, baseline(results, each.task)) for each in results.state.arms]
        families[split] = _compare(results, pairs, split)
    return families[split].get(finalist.runs[0])


def versus_default(results: Results, finalist: Finalist, split: str) -> Comparison | None:
    """A tuned setting against its method's default, corrected for all those of its rule."""
    alike = [other for other in results.state.arms if other.rule == finalist.rule]
    pairs = [(other, results.default(other.task, other.method)) for other in alike]
    return _compare(results, pairs, split).get(finalist.runs[0])


def _compare(
    results: Results, pairs: Sequence[tuple[Finalist, Finalist | None]], split: str
) -> dict[str, Comparison]:
    """By first run, so that a setting that two rules chose counts once."""
    gains = {}
    for finalist, other in pairs:
        if other and other.runs != finalist.runs and (gain := results.gain(finalist, other, split)):
            sampled = "subjects" if results.subject_count(finalist.task, split) else "examples"
            gains[finalist.runs[0]] = gain, sampled
    alone = {key: statistics.p_value(gain) for key, (gain, _) in gains.items()}
    tested = {key: p for key, p in alone.items() if p is not None}
    adjusted = dict(zip(tested, statistics.holm(list(tested.values())), strict=True))
    return {
        key: Comparison(results.objective.metric, gain, adjusted.get(key), len(tested), sampled)
        for key, (gain, sampled) in gains.items()
    }
