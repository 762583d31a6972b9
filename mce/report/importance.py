"""The figure that says how much of a search's variance each setting explains."""

import itertools
import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np
import optuna

from mce.analysis.results import Results
from mce.report.figure import COLOURS, Picture, panels, render
from mce.settings import Value
from mce.space import Axis
from mce.store.state import SearchState, Trial

TRIALS_PER_SETTING = 15
Scored = Sequence[tuple[Mapping[str, Value], float]]


def importance_figures(
    results: Results, search: SearchState, trials: Sequence[Trial], prefix: str, note: str
) -> Iterator[Picture]:
    """Draw at most one, over the settings that all methods have and the seeds that all had."""
    first, *others = search.spaces.values()
    axes = {name: axis for name, axis in first.items() if all(name in space for space in others)}
    if search.sampler == "grid":  # the defaults are tried too, and may lie between its points
        axes = {name: Axis(choices=axis.grid()) for name, axis in axes.items()}
    if others:
        axes["method"] = Axis(choices=list(search.spaces))
    rows = []
    for trial in trials:
        params = {
            name: {**search.defaults[trial.method], **trial.params, "method": trial.method}[name]
            for name in axes
        }
        if trial.state != "running" and all(params[name] in axes[name] for name in axes):
            rows.append((params, list(results.values(trial, search.tune_on).values())))
    seeds = min((len(values) for _, values in rows), default=0)
    found = importances([(params, fmean(values[:seeds])) for params, values in rows], axes)
    if found is None:
        return
    shares, how = found
    figure, (plot,) = panels(1, height=1.2 + 0.4 * len(shares))
    bars = plot.barh(list(shares)[::-1], list(shares.values())[::-1], color=COLOURS[0], height=0.6)
    plot.bar_label(bars, fmt="{:.0%}", padding=3)
    plot.xaxis.set_major_formatter("{x:.0%}")
    plot.set(xlabel=f"Share of the variance in dev {results.objective.metric.title}", xlim=(0, 1))
    caption = f"Importance of each setting on {search.dataset} ({how}, from {len(rows)} configs)."
    yield render(f"{prefix}importance", caption + note, figure)


def importances(scored: Scored, axes: Mapping[str, Axis]) -> tuple[dict[str, float], str] | None:
    """Give each setting's share of the variance, and the method, or None if trials are too few."""
    if len(axes) < 2 or len({score for _, score in scored}) < 2:
        return None
    cells = defaultdict(list)
    for params, score in scored:
        cells[tuple(params[name] for name in axes)].append(score)
    levels = [list(dict.fromkeys(values)) for values in zip(*cells, strict=True)]
    if len(cells) == math.prod(map(len, levels)) and min(map(len, levels)) > 1:
        means = [fmean(cells[point]) for point in itertools.product(*levels)]
        shares, how = _on_a_grid(np.reshape(means, list(map(len, levels))), list(axes)), "exact"
    elif len(cells) >= TRIALS_PER_SETTING * len(axes):
        shares, how = _fanova(scored, axes), "fANOVA's estimate"
    else:
        return None
    shares = dict(sorted(shares.items(), key=lambda item: -item[1]))
    return shares | {"interactions and noise": max(0.0, 1 - sum(shares.values()))}, how


def _on_a_grid(scores: np.ndarray, names: Sequence[str]) -> dict[str, float]:
    """Divide the variance of each axis's means by that of all the scores."""
    means = (
        np.moveaxis(scores, n, 0).reshape(size, -1).mean(1) for n, size in enumerate(scores.shape)
    )
    total = scores.var() or 1.0
    return {name: float(each.var() / total) for name, each in zip(names, means, strict=True)}


def _fanova(scored: Scored, axes: Mapping[str, Axis]) -> dict[str, float]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study()
    distributions = {name: axis.distribution() for name, axis in axes.items()}
    study.add_trials(
        optuna.trial.create_trial(params=dict(params), distributions=distributions, value=score)
        for params, score in scored
    )
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=32, seed=0)
        return evaluator.evaluate(study, list(axes))  # as it is, not scaled to add up to one
