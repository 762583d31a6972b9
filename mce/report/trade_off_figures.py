"""What in-domain score buys: along the dial `low_weight`, and over all that `mce auto` tried."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from mce.analysis.ranking import weighed_choice
from mce.analysis.results import Results
from mce.analysis.selectors.trade_off import WeighedChoice, cost_metric
from mce.data.splits import FOLDS
from mce.metrics.inferred import INFERRED
from mce.options import BASELINE
from mce.report import text
from mce.report.figure import (
    COLOURS,
    GREY,
    Picture,
    axis_label,
    legend_below,
    panels,
    render,
    scale_of,
)
from mce.spec import training_key
from mce.store.state import Candidate, SearchState, Trial

NAME = "low_weight"


def dial_figures(results: Results, search: SearchState, prefix: str) -> Iterator[Picture]:
    """A line for each trained setting that was scored at several values. At most one figure."""
    splits = ("id_dev", _shifted_split(search))
    scored = [t for t in search.trials if all(results.values(t, split) for split in splits)]
    dials: dict[str, dict[float, Trial]] = defaultdict(dict)
    for trial in scored:
        if NAME in trial.params:
            others = {name: value for name, value in trial.params.items() if name != NAME}
            label = f"{trial.method} {text.assignments(others)}".strip()
            dials[label][float(trial.params[NAME] or 0)] = trial
    dials = {label: dial for label, dial in dials.items() if len(dial) > 1}
    if not dials:
        return
    metric = results.objective.metric
    seeds = min(len(results.values(t, "id_dev")) for dial in dials.values() for t in dial.values())

    def point(setting: Trial | Candidate, most: int | None = seeds) -> tuple[float, float]:
        inside, outside = (list(results.values(setting, s).values())[:most] for s in splits)
        return scale_of(metric) * fmean(inside), scale_of(metric) * fmean(outside)

    figure, (plot,) = panels(1, height=4.2)
    for colour, (label, dial) in zip(itertools.cycle(COLOURS), dials.items()):
        points = {weight: point(dial[weight]) for weight in sorted(dial)}
        plot.plot(*zip(*points.values(), strict=True), "o-", color=colour, label=label)
        for weight, place in points.items():
            plot.annotate(f"{weight:.2g}", place, (5, 5), textcoords="offset points", color=colour)
    plain = results.default(search.dataset)
    if plain is not None and all(results.values(plain, split) for split in splits):
        plot.plot(*point(plain, None), "s", color=GREY, label="none (plain training)")
    across, up = (_place(results, search.dataset, split) for split in splits)
    plot.set(xlabel=axis_label(metric, across), ylabel=axis_label(metric, up))
    legend_below(figure, _entries(plot))
    caption = (
        f"Dev {metric.title} on {search.dataset} at each {NAME}, as the mean of "
        f"{text.count(seeds, 'seed')}. Plain training is on the confirm seeds."
    )
    yield render(f"{prefix}dial", caption, figure)


def front_figures(results: Results, search: SearchState, prefix: str) -> Iterator[Picture]:
    """Draw each trial's in-domain score against its shifted one, and join those that none beats."""
    metric, splits = results.objective.metric, ("id_dev", _shifted_split(search))

    def mean(trial: Trial, split: str) -> float:
        return scale_of(metric) * fmean(results.values(trial, split).values())

    points = [
        (mean(trial, splits[0]), mean(trial, splits[1]), trial)
        for trial in search.trials
        if trial.state != "failed" and all(results.values(trial, split) for split in splits)
    ]
    if len(points) < 3:
        return
    figure, (plot,) = panels(1, height=4.4)
    front: list[tuple[float, float, Trial]] = []
    for point in sorted(points, key=lambda p: (-metric.signed(p[0]), -metric.signed(p[1]))):
        if not front or metric.signed(point[1] - front[-1][1]) > 0:
            front.append(point)
    plot.plot([p[0] for p in front], [p[1] for p in front], color=GREY, label="the front")
    for colour, method in zip(itertools.cycle(COLOURS), search.spaces):
        if own := [point[:2] for point in points if point[2].method == method]:
            plot.plot(*zip(*own, strict=True), "o", color=colour, label=method)
    for x, y, trial in front if len(front) <= 8 else ():
        label = text.assignments(trial.params) if len(trial.params) < 3 else f"trial {trial.number}"
        plot.annotate(label, (x, y), (5, 5), textcoords="offset points", fontsize=8)
    across, up = (_place(results, search.dataset, split) for split in splits)
    plot.set(xlabel=axis_label(metric, across), ylabel=axis_label(metric, up))
    legend_below(figure, _entries(plot))
    caption = f"Every trial on {search.dataset}. No trial beats one on the front on both splits."
    yield render(f"{prefix}front", caption, figure)


def _shifted_split(search: SearchState) -> str:
    return INFERRED if search.tune_on == INFERRED and "ood_dev" not in search.splits else "ood_dev"


def cost_figures(results: Results) -> Iterator[Picture]:
    """Draw every config that was tried, with any limit on the cost, and the choice."""
    for number, dataset in enumerate(results.state.datasets, 1):
        if (choice := weighed_choice(results, dataset)) is not None:
            yield _cost_figure(results, choice, f"cost-{number}" if number > 1 else "cost")


def _cost_figure(results: Results, choice: WeighedChoice, name: str) -> Picture:
    metric, dataset = results.objective.metric, choice.winner.dataset
    paid_in = cost_metric(metric)

    def point(config: Trial | Candidate) -> tuple[float, float]:
        inside = fmean(results.values(config, choice.inside, paid_in).values())
        return 100 * inside, scale_of(metric) * fmean(results.values(config, choice.split).values())

    trials = [t for s in results.state.searches if s.dataset == dataset for t in s.trials]
    lines: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for config in trials or results.whole_candidates(dataset):
        if results.values(config, choice.split):
            label = config.method if trials else text.name(config)
            lines[label][training_key(config.runs[0])].append(point(config))
    figure, (plot,) = panels(1, height=4.4)
    looks = itertools.cycle(itertools.product("osD", COLOURS))
    for label, trainings in lines.items():
        marker, colour = ("o", GREY) if label == BASELINE else next(looks)
        for points in trainings.values():
            plot.plot(*zip(*points, strict=True), marker=marker, color=colour, label=label)
    plot.plot(
        *point(choice.winner),
        "o",
        color="black",
        fillstyle="none",
        markersize=16,
        label="the choice",
    )
    most = results.state.max_id_loss
    if most is not None and (limit := point(choice.winner)[0] + 100 * choice.taken.cost - most) > 0:
        plot.axvline(limit, color=GREY, linestyle=":", label=f"{most:g} points behind plain")
    across, up = (_place(results, dataset, split) for split in (choice.inside, choice.split))
    plot.set(xlabel=axis_label(paid_in, across), ylabel=axis_label(metric, up))
    legend_below(figure, _entries(plot))
    caption = f"Every config tried on {dataset}, on dev data."
    if trials:
        caption += f" A line joins one run at several values of {NAME}."
        caption += " The choice is on the confirm seeds."
    return render(name, caption, figure)


def _place(results: Results, dataset: str, split: str) -> str:
    domain = text.domain(results.state, dataset, split).replace(" ", "-")
    return f"{domain} dev" if split.endswith("_dev") else split.replace(FOLDS, "out-of-fold")


def _entries(plot: Axes) -> dict[str, Artist]:
    """For a legend: one for each label."""
    handles, labels = plot.get_legend_handles_labels()
    return dict(zip(labels, handles, strict=True))
