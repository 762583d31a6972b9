"""Figures of the tested settings: paired gains, the trade-off and learning curves."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mce.report import words
from mce.report.curves import average_curves
from mce.report.figure import COLOURS, GREY, Picture, legend_below, panels, render
from mce.report.table import ordered_arms
from mce.report.words import ID, OOD
from mce.study.declaration import BASELINE
from mce.study.results import Results
from mce.study.state import Arm

Look = dict[str, str]
Series = list[tuple[Arm, Look]]
MARKERS = {"default": "o", "ood_dev": "D", "id_dev": "s"}


def arm_figures(results: Results) -> Iterator[Picture]:
    series = {task: found for task in results.state.tasks if (found := _series(results, task))}
    if not series:
        return
    compared = {task: found for task, found in series.items() if len(found) > 1}
    if compared:
        rows = max(map(len, compared.values()))
        figure, plots = panels(1, len(compared), height=1.1 + 0.34 * rows)
        for plot, (task, found) in zip(plots, compared.items(), strict=True):
            _gains(plot, results, found)
            plot.set_title(task)
        caption = "Out-of-domain gain over plain training: each seed, and the mean's 95% interval."
        yield render("gains", caption, figure)
    for name, draw, caption in (
        (
            "trade-off",
            _trade_off,
            _TRADE_OFF + _CROSSES * any(a.published for a in results.state.arms),
        ),
        ("curves", _curves, _CURVES),
    ):
        figure, plots = panels(len(series), height=3.6)
        legend = {}
        for plot, (task, found) in zip(plots, series.items(), strict=True):
            for arm, look in found:
                draw(plot, results, arm, look)
                label = words.name(arm) if len(series) == 1 else words.role(arm)
                legend[label] = plot.plot([], [], linestyle="", **look)[0]
            plot.set_title(task)
        legend_below(figure, legend)
        yield render(name, caption, figure)


_TRADE_OFF = "In-domain against out-of-domain test accuracy, with 95% intervals over seeds."
_CROSSES = " Crosses are the paper's figures."
_CURVES = (
    "Accuracy on a sample of ood_dev during training: the mean ± one standard deviation over "
    "seeds. The line is dotted once some seeds have stopped."
)


def _series(results: Results, task: str) -> Series:
    """Distinct settings with results."""
    distinct: dict[str, Arm] = {}
    for arm in ordered_arms(results, task):
        if results.values(arm, OOD):
            distinct.setdefault(arm.runs[0], arm)
    return [(arm, _look(arm, results.state.arms)) for arm in distinct.values()]


def _look(arm: Arm, arms: list[Arm]) -> Look:
    """The same for a role in every task. If colours are too few, a method's roles share one."""
    names, name = [words.role(other) for other in arms], words.role(arm)
    if len(set(names) - {BASELINE}) > len(COLOURS):
        names, name = [other.method for other in arms], arm.method
    if name == BASELINE:
        return {"color": GREY, "marker": MARKERS[arm.rule]}
    lap, place = divmod(
        [n for n in dict.fromkeys(names) if n != BASELINE].index(name), len(COLOURS)
    )
    fill = "none" if lap else "full"
    return {"color": COLOURS[place], "marker": MARKERS[arm.rule], "fillstyle": fill}


def _gains(plot: Any, results: Results, series: Series) -> None:
    labels: list[str] = []
    for arm, look in series:
        baseline, versus = results.default(arm.task), results.versus_baseline(arm, OOD)
        if baseline is None or versus is None:
            continue
        gains = [100 * gain for gain in results.gains(arm, baseline, OOD)]
        row, half = len(labels), 100 * (versus.gain.half_width or 0)
        plot.plot(gains, [row + 0.25] * len(gains), "|", color=look["color"], alpha=0.6)
        plot.errorbar(100 * versus.gain.mean, row, xerr=half, capsize=3, **look)
        labels.append(words.name(arm))
    plot.axvline(0, color=GREY, linewidth=1)
    plot.set_yticks(range(len(labels)), labels)
    plot.set(xlabel="Gain over none (points)", ylim=(len(labels) - 0.4, -0.6))


def _trade_off(plot: Any, results: Results, arm: Arm, look: Look) -> None:
    x, y = results.estimate(arm, ID), results.estimate(arm, OOD)
    if x is not None and y is not None:
        errors = {"xerr": 100 * (x.half_width or 0), "yerr": 100 * (y.half_width or 0)}
        plot.errorbar(100 * x.mean, 100 * y.mean, elinewidth=1, **errors, **look)
    if arm.published:
        plot.plot(100 * arm.published[ID], 100 * arm.published[OOD], "x", color=look["color"])
    plot.set(xlabel="In-domain accuracy (%)", ylabel="Out-of-domain accuracy (%)")


def _curves(plot: Any, results: Results, arm: Arm, look: Look) -> None:
    curve = average_curves(run.curve for run in results.finished_runs(arm) if run.status == "ok")
    step, seeds, mean, spread = (
        np.array([point.get(key, 0) for point in curve])
        for key in ("step", "seeds", "ood_dev_accuracy", "ood_dev_accuracy_std")
    )
    full, colour = seeds == seeds.max(), look["color"]
    plot.fill_between(
        step, 100 * (mean - spread), 100 * (mean + spread), color=colour, alpha=0.15, lw=0
    )
    plot.plot(step, 100 * mean, ":", color=colour)
    plot.plot(step[full], 100 * mean[full], markersize=4, markevery=1 + len(step) // 12, **look)
    plot.set(xlabel="Step", ylabel="ood_dev accuracy (%)")
