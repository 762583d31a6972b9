"""Figures of the tested settings: paired gains, the trade-off and learning curves."""

from collections.abc import Iterator
from typing import Literal, TypedDict

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from mce.analysis import comparisons
from mce.analysis.results import ID, OOD, Results
from mce.metrics.inferred import INFERRED
from mce.metrics.standard import accuracy
from mce.options import BASELINE
from mce.report import text
from mce.report.curves import average_curves
from mce.report.figure import (
    COLOURS,
    GREY,
    Picture,
    axis_label,
    error_bar,
    legend_below,
    panels,
    render,
    scale_of,
)
from mce.store.state import Candidate, StudyState


class Look(TypedDict):
    color: str
    marker: str
    fillstyle: Literal["full", "none"]


Series = list[tuple[Candidate, Look]]
MARKERS = {"default": "o", "ood_dev": "D", "id_dev": "s", INFERRED: "^"}


def candidate_figures(results: Results) -> Iterator[Picture]:
    metric = results.objective.metric
    series = {dataset: _series(results, dataset) for dataset in results.state.datasets}
    series = {dataset: found for dataset, found in series.items() if found}
    if not series:
        return
    compared = {dataset: found for dataset, found in series.items() if len(found) > 1}
    if compared:
        rows = max(map(len, compared.values()))
        figure, plots = panels(1, len(compared), height=1.3 + 0.34 * rows)
        for plot, (dataset, found) in zip(plots, compared.items(), strict=True):
            _gains(plot, results, found, results.test_split(dataset))
            plot.set_title(f"{dataset}, {results.test_split(dataset)}")
        caption = (
            "The difference from plain training: each seed, and the mean's 95% interval over seeds "
            "and test examples."
        )
        yield render("gains", caption, figure)

    trade_off = (
        f"{text.capitalised(metric.title)} on both test splits, with 95% intervals over seeds "
        "and test examples."
    )
    if metric == accuracy and any(candidate.published for candidate in results.state.candidates):
        trade_off += " Crosses are the paper's figures."
    first = next(iter(series))
    curves = _CURVES.format(text.split_name(results.state, first, _curve_split(results, first)))
    for name, draw, caption in (("trade-off", _trade_off, trade_off), ("curves", _curves, curves)):
        if name == "curves" and not any(run.curve for run in results.runs.values()):
            return
        figure, plots = panels(len(series), height=3.6)
        legend: dict[str, Artist] = {}
        for plot, (dataset, found) in zip(plots, series.items(), strict=True):
            for candidate, look in found:
                draw(plot, results, candidate, look)
                role = text.role(candidate, results.state)
                label = _label(results, candidate) if len(series) == 1 else role
                legend[label] = plot.plot([], [], linestyle="", **look)[0]
            plot.set_title(dataset)
        legend_below(figure, legend)
        yield render(name, caption, figure)


_CURVES = (
    "Accuracy on a sample of {} during training: the mean ± one standard deviation over "
    "seeds. The line is dotted once some seeds have stopped."
)


def _label(results: Results, candidate: Candidate) -> str:
    """Without its values if they would crowd out the plot. The tables have them."""
    is_long = len(candidate.params) > 2
    return (
        text.role(candidate, results.state)
        if is_long
        else text.distinct_name(candidate, results.state)
    )


def _series(results: Results, dataset: str) -> Series:
    """Distinct settings with results."""
    distinct: dict[str, Candidate] = {}
    for candidate in results.state.candidates_on(dataset):
        if results.values(candidate, ID, accuracy):
            distinct.setdefault(candidate.runs[0], candidate)
    return [(candidate, _look(candidate, results.state)) for candidate in distinct.values()]


def _look(candidate: Candidate, state: StudyState) -> Look:
    """The same for a role in every task. If colours are too few, a method's roles share one."""
    names, name = (
        [text.role(other, state) for other in state.candidates],
        text.role(candidate, state),
    )
    if len(set(names) - {BASELINE}) > len(COLOURS):
        names, name = [other.method for other in state.candidates], candidate.method
    if name == BASELINE:
        return {"color": GREY, "marker": MARKERS[candidate.rule], "fillstyle": "full"}
    coloured = [other for other in dict.fromkeys(names) if other != BASELINE]
    lap, place = divmod(coloured.index(name), len(COLOURS))
    fill: Literal["full", "none"] = "none" if lap else "full"
    return {"color": COLOURS[place], "marker": MARKERS[candidate.rule], "fillstyle": fill}


def _gains(plot: Axes, results: Results, series: Series, split: str) -> None:
    metric = results.objective.metric
    scale = scale_of(metric)
    labels: list[str] = []
    for candidate, look in series:
        baseline = comparisons.baseline(results, candidate.dataset)
        versus = comparisons.versus_baseline(results, candidate, split)
        if baseline is None or versus is None:
            continue
        gains = [scale * gain for gain in results.gains(candidate, baseline, split, metric)]
        row, bar = len(labels), error_bar(versus.gain, scale)
        plot.plot(gains, [row + 0.25] * len(gains), "|", color=look["color"], alpha=0.6)
        plot.errorbar(scale * versus.gain.mean, row, xerr=bar, capsize=3, **look)
        labels.append(_label(results, candidate))
    plot.axvline(0, color=GREY, linewidth=1)
    plot.set_yticks(range(len(labels)), labels)
    plot.set_xlabel(axis_label(metric, "difference from plain training in", "points"))
    plot.set_ylim(len(labels) - 0.4, -0.6)


def _trade_off(plot: Axes, results: Results, candidate: Candidate, look: Look) -> None:
    metric = results.objective.metric
    scale = scale_of(metric)
    x, y = results.estimate(candidate, ID), results.estimate(candidate, OOD)
    if x is not None and y is not None:
        across, up = error_bar(x, scale), error_bar(y, scale)
        plot.errorbar(scale * x.mean, scale * y.mean, xerr=across, yerr=up, elinewidth=1, **look)
    paper = candidate.published
    if paper and metric == accuracy:
        plot.plot(scale * paper[ID], scale * paper[OOD], "x", color=look["color"])
    outside = text.domain(results.state, candidate.dataset, OOD).replace(" ", "-")
    plot.set(xlabel=axis_label(metric, "in-domain"), ylabel=axis_label(metric, outside))


def _curves(plot: Axes, results: Results, candidate: Candidate, look: Look) -> None:
    curve = average_curves(
        run.curve for run in results.finished_runs(candidate) if run.status == "ok"
    )
    if not curve:
        return
    split = _curve_split(results, candidate.dataset)
    step, seeds, mean, spread = (
        np.array([point.get(key, 0) for point in curve])
        for key in ("step", "seeds", f"{split}_accuracy", f"{split}_accuracy_std")
    )
    full, colour = seeds == seeds.max(), look["color"]
    low, high = np.clip([mean - spread, mean + spread], *accuracy.bounds)
    plot.fill_between(step, 100 * low, 100 * high, color=colour, alpha=0.15, lw=0)
    plot.plot(step, 100 * mean, ":", color=colour)
    plot.plot(step[full], 100 * mean[full], markersize=4, markevery=1 + len(step) // 12, **look)
    plot.set(
        xlabel="Step",
        ylabel=f"{text.split_name(results.state, candidate.dataset, split)} accuracy (%)",
    )


def _curve_split(results: Results, dataset: str) -> str:
    return results.state.datasets[dataset].dev_splits[-1]
