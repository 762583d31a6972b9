"""Figures of a search: accuracy against each setting, smoothness, contours and importance."""

import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import optuna

from mce.report.figure import COLOURS, GREY, Picture, log_axis, panels, render
from mce.study.results import Results
from mce.study.space import Axis
from mce.study.state import SearchState, Trial

DOMAINS = {"ood_dev": "Out of domain (ood_dev)", "id_dev": "In domain (id_dev)"}
SMOOTHNESS = {
    "loss_rise": "Mean rise of the loss in a step",
    "gradient_spike": "Largest gradient over the median",
    "solver_failures": "Solves that did not converge",
}


def search_figures(results: Results, search: SearchState, prefix: str) -> Iterator[Picture]:
    trials = [t for t in search.trials if t.state != "failed" and results.values(t, "ood_dev")]
    if not trials:
        return
    axes = {name: axis for space in search.spaces.values() for name, axis in space.items()}
    where = f"{search.task}, {', '.join(search.spaces)}"
    for name, axis in axes.items():
        figure, plots = panels(2, rows=2, height=3.2) if name == "prune" else panels(2)
        for plot, split in zip(plots[2:], DOMAINS, strict=False):
            _against(plot, results, search, trials, name, axis, (split, "wrongly_pruned", 100))
            plot.set(ylabel="Right answer pruned (%)", ylim=(0, None))
        for plot, (split, title) in zip(plots, DOMAINS.items(), strict=False):
            _against(plot, results, search, trials, name, axis, (split, search.metric, 100))
            _baseline(plot, results, search.task, split)
            plot.set(title=title, ylabel=f"{search.metric.replace('_', ' ').capitalize()} (%)")
        figure.legend(*plots[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
        caption = (
            f"Dev accuracy against {name} ({where}). Points are means; bands and bars span the "
            "seeds. Any hollow point has fewer seeds. The baseline is on the confirm seeds."
        )
        yield render(f"{prefix}accuracy-{name}", caption, figure)
    if "alpha" in axes:
        figure, plots = panels(3, height=3.2)
        for plot, (metric, title) in zip(plots, SMOOTHNESS.items(), strict=True):
            _against(plot, results, search, trials, "alpha", axes["alpha"], ("train", metric, 1))
            plot.set(title=title, ylim=(0, None))
        plots[-1].set_ylim(top=max(1, plots[-1].get_ylim()[1]))
        caption = f"How smooth training is against alpha ({where}). Lower is smoother."
        yield render(f"{prefix}smoothness", caption, figure)
    yield from _contours(results, search, trials, prefix)
    yield from _importance(results, search, axes, prefix)


def _against(
    plot: Any,
    results: Results,
    search: SearchState,
    trials: list[Trial],
    name: str,
    axis: Axis,
    source: tuple[str, str, int],
) -> None:
    split, metric, scale = source
    categories = [*axis.choices, *(d[name] for d in search.defaults.values() if name in d)]
    categories = list(dict.fromkeys(categories))
    numeric = not axis.choices or all(isinstance(value, int | float) for value in categories)
    for colour, method in zip(itertools.cycle(COLOURS), search.spaces):
        points = sorted(
            (
                trial.params[name] if numeric else categories.index(trial.params[name]),
                [scale * value for value in values.values()],
            )
            for trial in trials
            if trial.method == method and name in trial.params
            if (values := results.values(trial, split, metric))
            if not numeric or isinstance(trial.params[name], int | float)
        )
        if not points:
            continue
        x = np.array([place for place, _ in points])
        mean, low, high = (np.array([f(v) for _, v in points]) for f in (np.mean, np.min, np.max))
        full = np.array([len(values) == search.seeds for _, values in points])
        if numeric and len(search.spaces[method]) == 1:
            plot.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
            plot.plot(x, mean, color=colour)
        else:
            plot.vlines(x, low, high, color=colour, alpha=0.5)
        plot.plot(x[full], mean[full], "o", color=colour, label=method)
        plot.plot(x[~full], mean[~full], "o", color=colour, markerfacecolor="white")
    plot.set_xlabel(name)
    if not numeric:
        plot.set_xticks(range(len(categories)), list(map(str, categories)))
        return
    defaults = {d[name] for d in search.defaults.values() if isinstance(d.get(name), int | float)}
    for index, default in enumerate(defaults):
        plot.axvline(default, color=GREY, linestyle=":", label="" if index else f"default {name}")
    if axis.log:
        plot.set_xscale("log")
        log_axis(plot.xaxis)


def _baseline(plot: Any, results: Results, task: str, split: str) -> None:
    arm = results.default(task)
    if arm is not None and (
        values := [100 * v for v in results.values(arm, split, results.state.metric).values()]
    ):
        plot.axhspan(min(values), max(values), color=GREY, alpha=0.12, linewidth=0)
        plot.axhline(np.mean(values), color=GREY, linestyle="--", label="none (plain training)")


def _contours(
    results: Results, search: SearchState, trials: list[Trial], prefix: str
) -> Iterator[Picture]:
    """For each method with two or more ranges, over its first two."""
    for number, (method, space) in enumerate(search.spaces.items()):
        names = [name for name, axis in space.items() if not axis.choices][:2]
        own = [t for t in trials if t.method == method and len(names) == 2]
        own = [t for t in own if all(t.params[name] in space[name] for name in names)]
        places = np.array([[trial.params[name] for name in names] for trial in own], dtype=float)
        if len(own) < 3:
            continue
        logs = np.array([space[name].log for name in names])
        flat = np.where(logs, np.log10(np.where(logs, places, 1)), places)
        scores = [
            100 * np.mean(list(results.values(t, search.tune_on, search.metric).values()))
            for t in own
        ]
        if np.linalg.matrix_rank(flat - flat[0]) < 2 or len(set(scores)) == 1:
            continue
        figure, (plot,) = panels(1, height=4.4)
        filled = plot.tricontourf(*flat.T, scores, levels=12, cmap="viridis")
        full = np.array([trial.state == "complete" for trial in own])
        plot.plot(*flat[full].T, "o", color="black", markeredgecolor="white", clip_on=False)
        plot.plot(*flat[~full].T, "o", color="white", markeredgecolor="black", clip_on=False)
        figure.colorbar(filled, label=f"{search.tune_on} accuracy (%)")
        for ticks, name, log in zip((plot.xaxis, plot.yaxis), names, logs, strict=True):
            ticks.set_label_text(name)
            if log:
                ticks.set_major_formatter(lambda value, _: f"{10**value:.2g}")
        caption = (
            f"Dev accuracy of {method} on {search.task}, interpolated between the settings tried "
            "(dots; white ones have fewer seeds)."
        )
        yield render(f"{prefix}contour-{number + 1}", caption, figure)


def _importance(
    results: Results, search: SearchState, axes: dict[str, Axis], prefix: str
) -> Iterator[Picture]:
    """fANOVA, over the settings that every method has, on the seeds that every trial had."""
    shared = {n: axis for n, axis in axes.items() if all(n in s for s in search.spaces.values())}
    if len(search.spaces) > 1:
        shared["method"] = Axis(choices=list(search.spaces))
    rows = [
        (params, list(results.values(trial, search.tune_on, search.metric).values()))
        for trial in search.trials
        if trial.state in ("complete", "stopped")
        if (params := {**trial.params, "method": trial.method})
        if all(params[name] in axis for name, axis in shared.items())
    ]
    seeds = min((len(values) for _, values in rows), default=0)
    means = [float(np.mean(values[:seeds])) for _, values in rows] if seeds else []
    if len(shared) < 2 or len(means) < 3 or len(set(means)) == 1:
        return
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize")
    distributions = {name: axis.distribution() for name, axis in shared.items()}
    for (params, _), mean in zip(rows, means, strict=True):
        kept = {name: params[name] for name in shared}
        study.add_trial(
            optuna.trial.create_trial(params=kept, distributions=distributions, value=mean)
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        evaluator = optuna.importance.FanovaImportanceEvaluator(seed=0)
        shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    figure, (plot,) = panels(1, height=1.2 + 0.4 * len(shares))
    plot.barh(list(shares)[::-1], list(shares.values())[::-1], color=COLOURS[0], height=0.6)
    plot.set(xlabel="Share of the variance in dev accuracy", xlim=(0, 1))
    caption = f"Importance of each setting on {search.task} (fANOVA, from {len(rows)} settings)."
    yield render(f"{prefix}importance", caption, figure)
