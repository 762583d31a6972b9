"""What a search over `low_weight` buys: the in-domain score against the out-of-domain one."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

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
from mce.study.results import Results
from mce.study.state import Finalist, SearchState, Trial

NAME, SPLITS = "low_weight", ("id_dev", "ood_dev")


def dial_figures(results: Results, search: SearchState, prefix: str) -> Iterator[Picture]:
    """A line for each trained setting that was scored at several values. At most one figure."""
    scored = [t for t in search.trials if all(results.values(t, split) for split in SPLITS)]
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

    def point(setting: Trial | Finalist, most: int | None = seeds) -> tuple[float, float]:
        inside, outside = (list(results.values(setting, s).values())[:most] for s in SPLITS)
        return scale_of(metric) * fmean(inside), scale_of(metric) * fmean(outside)

    figure, (plot,) = panels(1, height=4.2)
    for colour, (label, dial) in zip(itertools.cycle(COLOURS), dials.items()):
        points = {weight: point(dial[weight]) for weight in sorted(dial)}
        plot.plot(*zip(*points.values(), strict=True), "o-", color=colour, label=label)
        for weight, place in points.items():
            plot.annotate(f"{weight:.2g}", place, (5, 5), textcoords="offset points", color=colour)
    plain = results.default(search.task)
    if plain is not None and all(results.values(plain, split) for split in SPLITS):
        plot.plot(*point(plain, None), "s", color=GREY, label="none (plain training)")
    plot.set(xlabel=axis_label(metric, "in-domain"), ylabel=axis_label(metric, "out-of-domain"))
    handles, labels = plot.get_legend_handles_labels()
    legend_below(figure, dict(zip(labels, handles, strict=True)))
    caption = (
        f"Dev {metric.title} on {search.task} at each {NAME}, as the mean of "
        f"{text.count(seeds, 'seed')}. Plain training is on the confirm seeds."
    )
    yield render(f"{prefix}dial", caption, figure)
