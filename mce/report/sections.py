"""Defines the sections from which a design composes its report, and puts a study's together."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import matplotlib.style

from mce.analysis.results import Results
from mce.metrics.standard import accuracy
from mce.plugins import load_function
from mce.report import across, effects, tables, text, verdict
from mce.report.candidate_figures import candidate_figures
from mce.report.figure import STYLE, Picture
from mce.report.search_figures import search_figures
from mce.report.table import Table
from mce.report.trade_off_figures import cost_figures
from mce.report.warnings import caveats
from mce.store.state import SearchState

T = TypeVar("T")
Part = Callable[[Results], Iterable[T]]


@dataclass(frozen=True)
class Section:
    """Holds the functions that give its share of each part of a report.

    `findings` are paragraphs of the verdict. `summaries` and `main` tables are shown everywhere,
    `brief` ones only on the terminal, and `details` only at the end of the files.
    """

    findings: Part[str] = lambda results: ()
    brief: Part[Table] = lambda results: ()
    summaries: Part[Table] = lambda results: ()
    main: Part[Table] = lambda results: ()
    details: Part[Table] = lambda results: ()
    figures: Part[Picture] = lambda results: ()


def _by_dataset(sentences: Callable[[Results, str], list[str]]) -> Part[str]:
    def paragraphs(results: Results) -> Iterable[str]:
        metric = results.objective.metric
        by = "" if metric == accuracy else f" by {text.described(metric)},"
        for name in results.state.datasets:
            said = filter(None, [*sentences(results, name), verdict.average(results)])
            yield f"On {name},{by} {'. '.join(said)}."

    return paragraphs


def _by_search(draw: Callable[[Results, SearchState, str], Iterable[Picture]]) -> Part[Picture]:
    def pictures(results: Results) -> Iterable[Picture]:
        searches = results.state.searches
        for number, search in enumerate(searches, 1):
            yield from draw(results, search, f"search{number}-" if len(searches) > 1 else "")

    return pictures


SECTIONS = {
    "winner": Section(findings=_by_dataset(verdict.search_winner)),
    "comparison": Section(findings=_by_dataset(verdict.comparison)),
    "search": Section(brief=tables.short_search_tables, figures=_by_search(search_figures)),
    "search_curves": Section(figures=_by_search(search_figures)),
    "trade_off": Section(figures=cost_figures),
    "effects": Section(
        findings=effects.findings,
        summaries=across.wide_tables,
        main=effects.tables,
        details=tables.detail_tables,
        figures=effects.figures,
    ),
    "tests": Section(
        findings=across.finding,
        summaries=across.wide_tables,
        main=tables.test_tables,
        details=tables.detail_tables,
        figures=candidate_figures,
    ),
}


def collect(results: Results, part: Callable[[Section], Part[T]]) -> list[T]:
    """Gather one part of every section. A user's section is named by the function that makes it."""
    sections = (SECTIONS.get(name) or load_function(name)() for name in results.state.sections)
    return [item for section in sections for item in part(section)(results)]  # type: ignore[arg-type]


def verdicts(results: Results) -> list[str]:
    """Say what the study found, in paragraphs."""
    if not results.state.finished:
        done = f"{len(results.trainings())} of at most {text.count(results.state.most_runs, 'run')}"
        return [f"The study is unfinished ({done}), so there is no verdict yet."]
    paragraphs = collect(results, lambda section: section.findings)
    if paragraphs and (doubts := caveats(results)):
        paragraphs[-1] += f" Caution: {'; '.join(doubts)}."
    return paragraphs


def main_tables(results: Results) -> list[Table]:
    return collect(results, lambda section: section.main)


def summary_tables(results: Results) -> list[Table]:
    return collect(results, lambda section: section.summaries)


def headline_tables(results: Results) -> list[Table]:
    return [*summary_tables(results), *main_tables(results)]


def detail_tables(results: Results) -> list[Table]:
    return collect(results, lambda section: section.details)


def draw_figures(results: Results) -> list[Picture]:
    with matplotlib.style.context(STYLE):
        return collect(results, lambda section: section.figures)
