"""Shows an ablation's cells and effects, as sentences, tables and figures."""

import itertools
import math
import re
from collections.abc import Iterator

from matplotlib.artist import Artist

from mce.analysis.effects import Contrast, Effect, effects
from mce.analysis.results import ID, OOD, Results
from mce.report import text, verdict
from mce.report.figure import (
    COLOURS,
    GREY,
    Picture,
    axis_label,
    error_bar,
    legend_below,
    log_axis,
    panels,
    render,
    scale_of,
)
from mce.report.table import Table, best_rows, footnotes, intervals_note, sampled_unit
from mce.report.tables import budget_note, seeds_cell
from mce.store.state import Candidate

MOST_PANELS = 6


def findings(results: Results) -> Iterator[str]:
    for family, cells in results.state.families().items():
        split = results.test_split(cells[0].dataset)
        own = _effects_on(results, family, split)
        clear = [effect for effect in own if effect.comparison.distinguishable]
        clear.sort(key=lambda effect: -abs(effect.comparison.gain.mean))
        where = text.where(results.state, cells[0].dataset, split)
        opening = f"On {family}, by {text.described(results.objective.metric)} {where},"
        if not any(effect.comparison.p is not None for effect in own):
            yield f"{opening} no effect could be tested. That takes two seeds of each cell."
        elif not clear:
            yield f"{opening} no effect is distinguishable from zero, of {len(own)} tested."
        else:
            listed = "; ".join(
                f"{_name(e.contrast)} ({verdict.difference(e.comparison)})" for e in clear[:5]
            )
            yield f"{opening} {len(clear)} of {len(own)} effects are clear. By size: {listed}."


def tables(results: Results) -> Iterator[Table]:
    for family, cells in results.state.families().items():
        yield _cells_table(results, family, cells)
        yield _effects_table(results, family, cells[0].dataset)


def figures(results: Results) -> Iterator[Picture]:
    families = results.state.families()
    for number, (family, cells) in enumerate(families.items(), 1):
        suffix = f"-{number}" if len(families) > 1 else ""
        if _effects_on(results, family, ID):
            yield _effects_figure(results, family, cells[0].dataset, suffix)
        for factor, levels in results.state.factors.items():
            if all(re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", level) for level in levels):
                yield _curves(results, cells, factor, suffix)


def _effects_on(results: Results, family: str, split: str) -> list[Effect]:
    return [effect for effect in effects(results, split) if effect.family == family]


def _name(contrast: Contrast) -> str:
    if ":" in contrast.factor:
        return f"{contrast.factor.replace(':', ' × ')} at {contrast.level}"
    return f"{text.cell_name({contrast.factor: contrast.level})} against {contrast.reference}"


def _cells_table(results: Results, family: str, cells: list[Candidate]) -> Table:
    state, metric, dataset = results.state, results.objective.metric, cells[0].dataset
    values = {
        f"{text.heading(state, dataset, split)} test": [
            results.estimate(cell, split) for cell in cells
        ]
        for split in (ID, OOD)
    }
    rows = [
        [
            *cell.levels.values(),
            seeds_cell(results, cell, len(state.seeds)),
            *(text.interval(metric, v) for v in scores),
        ]
        for cell, *scores in zip(cells, *values.values(), strict=True)
    ]
    notes = [
        intervals_note(metric, sampled=sampled_unit(results, dataset)),
        budget_note(results, cells),
    ]
    best = {name: best_rows(metric, column) for name, column in values.items()}
    header, notes = [*state.factors, "Seeds", *values], notes + footnotes(results, cells)
    return Table(
        f"Test {metric.title} of each cell on {family}",
        header,
        rows,
        notes,
        len(state.factors),
        best,
    )


def _effects_table(results: Results, family: str, dataset: str) -> Table:
    metric, judged = results.objective.metric, results.test_split(dataset)
    by_split = {
        s: {e.contrast[:3]: e.comparison for e in _effects_on(results, family, s)}
        for s in (ID, OOD)
    }
    rows = [
        [
            *names,
            *(
                text.interval(metric, of[names].gain, "+") if names in of else text.MISSING
                for of in by_split.values()
            ),
            verdict.judgement(comparison),
        ]
        for names, comparison in by_split[judged].items()
    ]
    headings = {split: text.heading(results.state, dataset, split) for split in by_split}
    header = ["Factor", "Level", "Reference", *(f"{name} effect" for name in headings.values())]
    note = (
        "An effect is a level's mean less the reference's, over the other factors' levels. A:B is "
        "how much the effect of A changes at that level of B. Intervals are 95%, and p is for the "
        f"{headings[judged]} effect, Holm-corrected over all effects."
    )
    terse = {"Test": list(map(verdict.p_cell, by_split[judged].values()))}
    return Table(f"Effects on {family}", [*header, "Test"], rows, [note], labels=3, terse=terse)


def _effects_figure(results: Results, family: str, dataset: str, suffix: str) -> Picture:
    metric, names = (
        results.objective.metric,
        [_name(e.contrast) for e in _effects_on(results, family, ID)],
    )
    figure, (plot,) = panels(1, height=1.2 + 0.42 * len(names))
    scale, legend = scale_of(metric), dict[str, Artist]()
    for split, shift, colour in zip((OOD, ID), (-0.14, 0.14), COLOURS, strict=False):
        for effect in _effects_on(results, family, split):
            gain, row = effect.comparison.gain, names.index(_name(effect.contrast)) + shift
            bars = plot.errorbar(
                scale * gain.mean,
                row,
                xerr=error_bar(gain, scale),
                fmt="o",
                color=colour,
                capsize=3,
            )
            legend[text.domain(results.state, dataset, split)] = bars[0]
    plot.axvline(0, color=GREY, linewidth=1)
    plot.set_yticks(range(len(names)), names)
    plot.set(xlabel=axis_label(metric, "effect on test", "points"), ylim=(len(names) - 0.5, -0.5))
    legend_below(figure, legend)
    return render(f"effects{suffix}", f"Each effect on {family}, with its 95% interval.", figure)


def _curves(results: Results, cells: list[Candidate], factor: str, suffix: str) -> Picture:
    """Draw a numeric factor. The first of the others gives the lines, and the rest the panels."""
    metric, split = results.objective.metric, results.test_split(cells[0].dataset)
    others = [name for name in results.state.factors if name != factor]
    lines: dict[str, dict[str, list[Candidate]]] = {}
    for cell in sorted(cells, key=lambda cell: float(cell.levels[factor])):
        line, panel = (
            text.cell_name({n: cell.levels[n] for n in names}) for names in (others[:1], others[1:])
        )
        lines.setdefault(panel, {}).setdefault(line, []).append(cell)
    shown = dict(itertools.islice(lines.items(), MOST_PANELS))
    figure, plots = panels(min(len(shown), 3), math.ceil(len(shown) / 3), height=3.4)
    scale, legend = scale_of(metric), dict[str, Artist]()
    for plot, (title, panel_lines) in zip(plots, shown.items(), strict=False):
        for colour, (label, points) in zip(itertools.cycle(COLOURS), panel_lines.items()):
            scored = {
                float(c.levels[factor]): v for c in points if (v := results.estimate(c, split))
            }
            low, mean, high = (
                [scale * getattr(v, end) for v in scored.values()]
                for end in ("low", "mean", "high")
            )
            (legend[label],) = plot.plot(list(scored), mean, "o-", color=colour)
            plot.fill_between(list(scored), low, high, color=colour, alpha=0.15, linewidth=0)
        where = text.domain(results.state, cells[0].dataset, split).replace(" ", "-")
        plot.set(title=title, xlabel=factor, ylabel=axis_label(metric, where))
        if plot is not plots[0]:
            plot.sharey(plots[0])
            plot.autoscale()
        levels = [float(level) for level in results.state.factors[factor]]
        if 0 < 10 * min(levels) <= max(levels):
            plot.set_xscale("log")
            log_axis(plot.xaxis)
    for unused in plots[len(shown) :]:
        unused.remove()
    if others:
        legend_below(figure, legend)
    caption = f"Test {metric.title} against {factor}, with 95% intervals."
    caption += f" The first {len(shown)} of {len(lines)} panels are shown." * (
        len(lines) > len(shown)
    )
    return render(f"factor-{factor}{suffix}", caption, figure)
