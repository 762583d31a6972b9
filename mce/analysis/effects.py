"""Estimates each factor's effect and each pair's interaction, paired by seed and by example."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mce.analysis.comparisons import Comparison
from mce.analysis.results import Results, remembered
from mce.metrics import statistics
from mce.metrics.resampling import average
from mce.metrics.statistics import Estimate
from mce.store.state import Candidate


class Contrast(NamedTuple):
    """Weighs the cells. For an interaction, each of its names joins two with a colon."""

    factor: str
    level: str
    reference: str
    weights: np.ndarray


class Effect(NamedTuple):
    family: str
    contrast: Contrast
    comparison: Comparison


def contrasts(
    factors: Mapping[str, Sequence[str]], cells: Sequence[Mapping[str, str]]
) -> Iterator[Contrast]:
    """Compare each level with its factor's first, as a mean over the other factors' levels.

    An interaction is how much one factor's effect changes with another's level.
    """
    for names in (*itertools.combinations(factors, 1), *itertools.combinations(factors, 2)):
        references = [factors[name][0] for name in names]
        for levels in itertools.product(*(factors[name][1:] for name in names)):
            signs = np.prod(
                [
                    [(cell[name] == level) - (cell[name] == reference) for cell in cells]
                    for name, level, reference in zip(names, levels, references, strict=True)
                ],
                axis=0,
            )
            weights = signs * 2 ** len(names) / np.count_nonzero(signs)
            yield Contrast(":".join(names), ":".join(levels), ":".join(references), weights)


@remembered
def effects(results: Results, split: str) -> list[Effect]:
    """List every effect on a split, with p corrected for all of them together."""
    estimated = [
        (family, contrast, estimate)
        for family, cells in results.state.families().items()
        for contrast in contrasts(results.state.factors, [cell.levels for cell in cells])
        if (estimate := _weighted_sum(results, cells, contrast.weights, split))
    ]
    alone = [statistics.p_value(estimate) for *_, estimate in estimated]
    tested = [p for p in alone if p is not None]
    adjusted, metric = iter(statistics.holm(tested)), results.objective.metric
    return [
        Effect(
            family,
            contrast,
            Comparison(metric, estimate, None if p is None else next(adjusted), len(tested)),
        )
        for (family, contrast, estimate), p in zip(estimated, alone, strict=True)
    ]


def _weighted_sum(
    results: Results, cells: Sequence[Candidate], weights: np.ndarray, split: str
) -> Estimate | None:
    """Estimate it on the seeds that all the weighted cells have finished."""
    metric, used = results.objective.metric, np.flatnonzero(weights).tolist()
    values = [results.values(cells[index], split, metric) for index in used]
    seeds = [seed for seed in values[0] if all(seed in others for others in values)]
    sums = [float(weights[used] @ [by_seed[seed] for by_seed in values]) for seed in seeds]
    exact = all(cells[index].exact for index in used)
    resampled = [
        results.resampled_mean(cells[i], split, metric) for i in used if exact or len(seeds) > 1
    ]
    scores, error = [score for score in resampled if score is not None], None
    if len(scores) == len(used):
        summed = average(scores)._replace(values=weights[used] @ [score.values for score in scores])
        error = statistics.example_error(summed, metric.is_fraction)
    return statistics.estimate(sums, error, exact=exact)


def mean_across(results: Results, candidates: Sequence[Candidate], split: str) -> Estimate | None:
    """Average candidates on different data sets, whose test examples are independent."""
    values = [results.values(candidate, split) for candidate in candidates]
    seeds = [seed for seed in values[0] if all(seed in others for others in values)]
    estimates = (results.estimate(candidate, split) for candidate in candidates)
    errors, error = [e.example_error for e in estimates if e and e.example_error], None
    if len(errors) == len(candidates):
        size = float(np.linalg.norm([each.size for each in errors])) / len(errors)
        error = statistics.Error(size, min(each.freedom for each in errors))
    means = [float(np.mean([by_seed[seed] for by_seed in values])) for seed in seeds]
    exact = all(candidate.exact for candidate in candidates)
    return statistics.estimate(means, error, results.objective.metric.bounds, exact)
