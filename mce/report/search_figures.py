"""Figures of a search: the objective against each setting, smoothness, contours and importance."""

import itertools
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes

from mce.analysis.results import Results
from mce.metrics.base import Metric
from mce.metrics.inferred import INFERRED
from mce.metrics.standard import metric_named
from mce.report import text
from mce.report.figure import COLOURS, GREY, Picture, axis_label, log_axis, panels, render, scale_of
from mce.report.importance import importance_figures
from mce.report.trade_off_figures import dial_figures, front_figures
from mce.space import Axis
from mce.store.state import Paused, SearchState, Trial

SMOOTHNESS = {
    "loss_rise": "Mean rise of the loss in a step",
    "gradient_spike": "Largest gradient over the median",
    "solver_failures": "Solves that did not converge",
}


def search_figures(results: Results, search: SearchState, prefix: str) -> Iterator[Picture]:
    metric = results.objective.metric
    trials = [t for t in search.trials if t.state != "failed" and results.values(t, search.tune_on)]
    # Under halving, the first rung is the one point at which all settings can be compared.
    begun = [t.at(min(t.paused)) for t in search.trials if t.paused and t.state != "failed"]
    alike: Sequence[Trial] = [t for t in begun if results.values(t, search.tune_on)] or trials
    if not alike:
        return
    axes = {name: axis for space in search.spaces.values() for name, axis in space.items()}
    where = f"{search.dataset}, {', '.join(search.spaces)}"
    dev_splits = {*search.splits, "id_dev"}
    titles = {INFERRED: "Inferred from id_dev"}
    for split in ("ood_dev", "id_dev"):
        titles[split] = (
            f"{text.capitalised(text.domain(results.state, search.dataset, split))}, dev"
        )
    domains = {split: title for split, title in titles.items() if split in dev_splits}
    for name, axis in axes.items():
        count = len(domains)
        figure, plots = panels(count, rows=2, height=3.2) if name == "prune" else panels(count)
        for plot, split in zip(plots[count:], domains, strict=False):
            _against(
                plot, results, search, trials, name, axis, split, metric_named("wrongly_pruned")
            )
            plot.set(ylabel="Right answer pruned (%)", ylim=(0, None))
        for plot, (split, title) in zip(plots, domains.items(), strict=False):
            _against(plot, results, search, trials, name, axis, split, metric)
            for share in search.pauses:
                paused = [t.at(share) for t in search.trials if share in t.paused]
                _against(plot, results, search, paused, name, axis, split, metric)
            _baseline(plot, results, search.dataset, split)
            plot.set(title=title, ylabel=axis_label(metric))
        figure.legend(*plots[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
        caption = (
            f"Dev {metric.title} against {name} ({where}). Points are means; bands and bars span "
            "the seeds. A hollow point has fewer seeds. The baseline is on the confirm seeds."
        )
        if search.pauses:
            caption += " Triangles are one seed, where halving paused it."
        yield render(f"{prefix}{metric.name}-{name}", caption, figure)
    smoothing = [name for name in results.state.method_notes.smoothed_by if name in axes]
    if smoothing:
        name = smoothing[0]
        figure, plots = panels(3, height=3.2)
        for plot, (entry, title) in zip(plots, SMOOTHNESS.items(), strict=True):
            _against(plot, results, search, alike, name, axes[name], "train", metric_named(entry))
            plot.set(title=title, ylim=(0, None))
        plots[-1].set_ylim(top=max(1, plots[-1].get_ylim()[1]))
        caption = f"How smooth training is against {name} ({where}). Lower is smoother."
        caption += _early_note(search)
        yield render(f"{prefix}smoothness", caption, figure)
    yield from front_figures(results, search, prefix)
    yield from dial_figures(results, search, prefix)
    yield from _contours(results, search, alike, prefix)
    yield from importance_figures(results, search, alike, prefix, _early_note(search))


def _early_note(search: SearchState) -> str:
    return f" All are after {search.pauses[0]:.0%} of their steps." if search.pauses else ""


def _against(
    plot: Axes,
    results: Results,
    search: SearchState,
    trials: Sequence[Trial],
    name: str,
    axis: Axis,
    split: str,
    metric: Metric,
) -> None:
    """A metric against the setting `name`, in a colour for each method."""
    defaults = [params[name] for params in search.defaults.values() if name in params]
    categories = list(dict.fromkeys([*axis.choices, *defaults]))
    numeric = not axis.choices or all(isinstance(value, int | float) for value in categories)
    for colour, method in zip(itertools.cycle(COLOURS), search.spaces):
        points = []
        for trial in trials:
            values = [scale_of(metric) * v for v in results.values(trial, split, metric).values()]
            if trial.method != method or name not in trial.params or not values:
                continue
            value = trial.params[name]
            if not numeric and value not in categories:  # another method has other choices
                categories.append(value)
            place = value if numeric else categories.index(value)
            if isinstance(place, int | float):
                points.append((place, values))
        points.sort()
        if not points:
            continue
        x = np.array([place for place, _ in points])
        mean, low, high = (np.array([f(v) for _, v in points]) for f in (np.mean, np.min, np.max))
        full = np.array([len(values) == search.seeds for _, values in points])
        is_curve = numeric and len(search.spaces[method]) == 1
        if isinstance(trials[0], Paused):
            first = trials[0].share == search.pauses[0]
            style = ("v" if first else "^") + (":" if is_curve else "")
            label = f"{method} at {text.pause(trials[0])}"
            plot.plot(x, mean, style, color=colour, alpha=0.4 if first else 0.7, label=label)
            continue
        if is_curve:
            plot.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
            plot.plot(x, mean, color=colour)
        else:
            plot.vlines(x, low, high, color=colour, alpha=0.5)
        plot.plot(x[full], mean[full], "o", color=colour, label=method)
        plot.plot(x[~full], mean[~full], "o", color=colour, markerfacecolor="white")
    plot.set_xlabel(name)
    if not numeric:
        plot.set_xticks(range(len(categories)), list(map(text.setting_value, categories)))
        return
    numbers = {value for value in defaults if isinstance(value, int | float)}
    labelled = plot.get_legend_handles_labels()[1]
    for index, default in enumerate(numbers - {0} if axis.log else numbers):
        label = "" if index or f"default {name}" in labelled else f"default {name}"
        plot.axvline(default, color=GREY, linestyle=":", label=label)
    if axis.log:
        plot.set_xscale("log")
        log_axis(plot.xaxis)


def _baseline(plot: Axes, results: Results, dataset: str, split: str) -> None:
    baseline, scale = results.default(dataset), scale_of(results.objective.metric)
    values = [scale * v for v in results.values(baseline, split).values()] if baseline else []
    if values:
        plot.axhspan(min(values), max(values), color=GREY, alpha=0.12, linewidth=0)
        plot.axhline(fmean(values), color=GREY, linestyle="--", label="none (plain training)")


def _contours(
    results: Results, search: SearchState, trials: Sequence[Trial], prefix: str
) -> Iterator[Picture]:
    """For each method with two or more ranges, over its first two."""
    metric = results.objective.metric
    for number, (method, space) in enumerate(search.spaces.items()):
        names = [name for name, axis in space.items() if not axis.choices][:2]
        own = [t for t in trials if t.method == method and len(names) == 2]
        own = [t for t in own if all(t.params.get(name) in space[name] for name in names)]
        places = np.array([[trial.params[name] for name in names] for trial in own], dtype=float)
        if len(own) < 3:
            continue
        logs = np.array([space[name].log for name in names])
        flat = np.where(logs, np.log10(np.where(logs, places, 1)), places)
        scores = [scale_of(metric) * fmean(results.values(t, search.tune_on).values()) for t in own]
        if np.linalg.matrix_rank(flat - flat[0]) < 2 or len(set(scores)) == 1:
            continue
        figure, (plot,) = panels(1, height=4.4)
        colours = "viridis" if metric.greater_is_better else "viridis_r"  # yellow is best
        filled = plot.tricontourf(flat[:, 0], flat[:, 1], scores, levels=12, cmap=colours)
        full = np.array([trial.state == "complete" for trial in own])
        plot.plot(*flat[full].T, "o", color="black", markeredgecolor="white", clip_on=False)
        plot.plot(*flat[~full].T, "o", color="white", markeredgecolor="black", clip_on=False)
        figure.colorbar(filled, label=axis_label(metric, "dev"))
        for ticks, name, log in zip((plot.xaxis, plot.yaxis), names, logs, strict=True):
            ticks.set_label_text(name)
            if log:
                ticks.set_major_formatter(lambda value, _: f"{10**value:.2g}")
        caption = (
            f"{text.capitalised(metric.title)} of {method} on {search.dataset}, "
            f"{text.split_name(results.state, search.dataset, search.tune_on)}, "
            "interpolated between the settings tried (dots; white ones have fewer seeds)."
        )
        yield render(f"{prefix}contour-{number + 1}", caption + _early_note(search), figure)
