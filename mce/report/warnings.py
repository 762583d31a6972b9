"""A study's warnings: those of its plan and data, and those that its results give rise to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import median
from typing import NamedTuple

from mce.analysis import ranking
from mce.analysis.results import ID, Results
from mce.data.leaks import GIVES_THE_LABEL
from mce.metrics.collapse import collapse_warning
from mce.metrics.inferred import INFERRED
from mce.options import BASELINE
from mce.report import text
from mce.report.baselines import baseline_metric
from mce.store.reference import ENOUGH_CONFLICTS

PREFIX = "Warning: "
STRAY = 0.08
MOST_NAMED = 10


class StudyWarning(NamedTuple):
    """One that undermines the result has a `caveat`, which is a clause for the verdict."""

    text: str
    caveat: str = ""


def warning_texts(results: Results) -> list[str]:
    return list(dict.fromkeys(warning.text for warning in _warnings(results)))


def caveats(results: Results) -> list[str]:
    return list(dict.fromkeys(warning.caveat for warning in _warnings(results) if warning.caveat))


def warnings_among(notes: Iterable[str]) -> list[str]:
    """Pick the warnings out of notes on the data."""
    return [note.removeprefix(PREFIX) for note in notes if note.startswith(PREFIX)]


def data_warnings(results: Results) -> list[str]:
    """List what was warned of while the study was planned and its data prepared."""
    notes = (note for dataset in results.state.datasets for note in results.data_notes(dataset))
    return list(dict.fromkeys([*results.state.warnings, *warnings_among(notes)]))


def data_caveats(results: Results) -> list[str]:
    return list(filter(None, map(_caveat_of, data_warnings(results))))


def _caveat_of(warning: str) -> str:
    column, gives, _ = warning.partition(GIVES_THE_LABEL)
    if gives:
        return f"{column}{gives}, so it may be a leak"
    return "the splits share examples or subjects, so the scores are too high" * (
        "flatters" in warning
    )


def _warnings(results: Results) -> Iterator[StudyWarning]:
    yield from (StudyWarning(warning, _caveat_of(warning)) for warning in data_warnings(results))
    for dataset in results.state.datasets:
        lead = f"On {dataset}: " * (len(results.state.datasets) > 1)
        for warning in _of_the_winner(results, dataset):
            yield warning._replace(text=lead + warning.text)
    if results.state.preset != "smoke":
        yield from _collapses(results)
        yield from _stray_seeds(results)
        yield from _few_conflicts(results)
    yield from _of_the_runs(results)


def _of_the_winner(results: Results, dataset: str) -> Iterator[StudyWarning]:
    """Hard is not compared with the baselines, since it is made of the errors of one."""
    chosen, metric = ranking.choice(results, dataset), baseline_metric(results)
    if chosen is None:
        return
    winner = chosen.winner
    run = ranking.best_seed(results, winner)
    if run.metrics["id_dev"].get("classes_predicted") == 1:
        yield StudyWarning(
            f"The winning model ({run.spec.method}, seed {run.spec.seed}) is constant: it "
            "predicts one class for every example of id_dev. Train for longer, or choose with "
            "--tune-on id_dev --select balanced-accuracy.",
            "the winning model predicts a single class",
        )
    for split in dict.fromkeys([ID, results.test_split(dataset)]):
        ours, where = (
            results.estimate(winner, split, metric),
            text.where(results.state, dataset, split),
        )
        unbeaten = [
            f"{name} ({text.number(metric, scores[split])})"
            for name, scores in results.baselines(dataset, metric).items()
            if ours and split in scores and metric.signed(ours.mean - scores[split]) < 1e-6
        ]
        if ours and unbeaten:
            guess = unbeaten[0].startswith("always")
            yield StudyWarning(
                f"By {metric.title} {where}, the winner, {text.name(winner, marked=False)} "
                f"({text.number(metric, ours.mean)}), is no better than {' or '.join(unbeaten)}.",
                f"{where}, the winner does not beat guessing the commonest label" if guess else "",
            )


def _collapses(results: Results) -> Iterator[StudyWarning]:
    """Only the tested configs count, since a search is expected to try some poor ones."""
    winner = ranking.winning_candidate(results)
    for candidate in results.state.candidates:
        name, seeds = text.name(candidate, marked=False), defaultdict(list)
        for run in results.finished_runs(candidate):
            if collapse := collapse_warning(run.metrics.get("id_dev", {})):
                seeds[collapse].append(run.spec.seed)
        matters = candidate is winner or candidate.method == BASELINE
        for collapse, which in seeds.items():
            yield StudyWarning(
                f"On id_dev of {candidate.dataset}, {name} ({_seeds(which)}) {collapse}",
                f"{name} did not learn {candidate.dataset} with {_seeds(which)}" if matters else "",
            )


def _stray_seeds(results: Results) -> Iterator[StudyWarning]:
    """A strong model that took the shortcut first looks healthy in domain."""
    metric, split = results.objective.metric, results.objective.split
    for candidate in results.state.candidates:
        values = results.values(candidate, split)
        if len(values) < 3 or candidate.method == BASELINE or not metric.is_fraction:
            continue
        middle = median(values.values())
        stray = [seed for seed, value in values.items() if metric.signed(middle - value) > STRAY]
        if stray:
            where = text.split_name(results.state, candidate.dataset, split)
            yield StudyWarning(
                f"On {where} of {candidate.dataset}, "
                f"{text.name(candidate, marked=False)} ({_seeds(stray)}) is over "
                f"{100 * STRAY:.0f} points behind its other seeds. Its strong model may have taken "
                "the shortcut in the first steps. Try --set warmup=0.4, a lower lr or a higher w."
            )


def _few_conflicts(results: Results) -> Iterator[StudyWarning]:
    """It only matters where there is something to choose between."""
    for dataset in results.state.datasets:
        reference = results.reference(dataset)
        chooses = results.state.searches or len(results.state.distinct_candidates(dataset)) > 1
        chooses = (
            chooses
            and results.state.tune_on == INFERRED
            and not results.state.candidates_on(dataset)[0].exact
        )
        if chooses and reference is not None and reference.conflicts < ENOUGH_CONFLICTS:
            yield StudyWarning(
                f"On {dataset}, the bias model is wrong on only {reference.conflicts} examples of "
                f"id_dev. Under {ENOUGH_CONFLICTS} are too few for {INFERRED} to tell close "
                "settings apart. A larger dev split would help."
            )


def _of_the_runs(results: Results) -> Iterator[StudyWarning]:
    if failed := results.failures():
        tested = sum(
            results.phases[key] == results.state.phase
            for key, run in results.runs.items()
            if run.status == "failed"
        )
        yield StudyWarning(
            f"{len(failed):,} of {len(results.runs):,} runs failed (the first: {failed[0].cause}). "
            "A searched setting with a failed seed cannot win, and a tested setting's mean is over "
            "the seeds that finished, as its row says.",
            f"the means leave out {text.count(tested, 'failed run')}" if tested else "",
        )
    finished = [run.metrics for run in results.runs.values() if run.status == "ok"]
    for metric in results.state.own_metrics:
        undefined = sum(
            any(metric.name not in scores[split] for split in scores.keys() - {INFERRED})
            for scores in finished
        )
        if undefined:
            yield StudyWarning(
                f"In {text.count(undefined, 'run')}, {metric.name} was not finite on some split. "
                "Means leave those values out, and a setting cannot win by them."
            )
    summaries = [run.summary for run in results.trainings()]
    for name, warning in results.state.method_notes.problems.items():
        if affected := sum(summary.get(name, 0) > 0 for summary in summaries):
            yield StudyWarning(f"In {text.count(affected, 'run')}: {warning}")


def _seeds(numbers: list[int]) -> str:
    named, others = ", ".join(map(str, numbers[:MOST_NAMED])), len(numbers) - MOST_NAMED
    listed = f"{named} and {others:,} more" if others > 0 else named
    return f"seeds {listed}" if len(numbers) > 1 else f"seed {listed}"
