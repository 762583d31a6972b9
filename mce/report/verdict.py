"""Says what a study found, in sentences without their full stops.

All of it is by the study's objective.
"""

from mce.analysis import comparisons, ranking
from mce.analysis.averaging import averaged_scores
from mce.analysis.comparisons import Comparison
from mce.analysis.ranking import weighed_choice
from mce.analysis.results import ID, OOD, Results
from mce.analysis.selectors.trade_off import WeighedChoice
from mce.options import BASELINE
from mce.report import text
from mce.report.baselines import baseline_metric
from mce.report.choice import guessed_notes, reasons
from mce.store.state import Candidate


def search_winner(results: Results, dataset: str) -> list[str]:
    """Describe a search's winner. The first sentence goes on from the data set's name."""
    sentences, choice = [_sweep_finding(results, dataset)], weighed_choice(results, dataset)
    if choice is not None and choice.winner.is_plain:
        sentences += ["The model to use is plain training", *reasons(results, choice)]
    return sentences + guessed_notes(results, dataset)


def comparison(results: Results, dataset: str) -> list[str]:
    """Describe the best of the tested candidates, or the choice among them."""
    choice = weighed_choice(results, dataset)
    if choice is None:
        return [_table_finding(results, dataset)]
    return [
        _choice_finding(results, choice),
        *reasons(results, choice),
        *guessed_notes(results, dataset),
    ]


def _choice_finding(results: Results, choice: WeighedChoice) -> str:
    winner, split = choice.winner, results.test_split(choice.winner.dataset)
    if winner.is_plain:
        is_tuned = winner.params and winner.rule != "default"
        tuned = f" with {text.assignments(winner.params)}" if is_tuned else ""
        tuned = f" ({text.name(winner)})" if winner.exact else tuned
        return (
            f"the choice is plain training{tuned}, which scores {_scores(results, winner, ID, OOD)}"
        )
    gain = _against(comparisons.versus_baseline(results, winner, split), "plain training")
    opening, scores = (
        f"the choice is {text.name(winner, marked=False)}",
        _scores(results, winner, split),
    )
    return f"{opening}. It scores {scores}, and {gain}{_other_split(results, winner)}"


def average(results: Results) -> str:
    runs, metric = ranking.averaged_runs(results), baseline_metric(results)
    if not runs:
        return ""
    scores = averaged_scores(results.store, runs, metric)
    places = {
        split: text.where(results.state, results.state.dataset_of(runs[0].spec), split)
        for split in (ID, OOD)
    }
    found = [f"{text.number(metric, scores[s])} {places[s]}" for s in places if s in scores]
    return (
        f"Those figures are for single models. The saved one averages {len(runs)} seeds' "
        f"predictions, and its {metric.title} is {' and '.join(found)}"
    )


def judgement(comparison: Comparison | None) -> str:
    """For a table's cell."""
    if comparison is None:
        return ""
    if comparison.p is None:
        return "one seed: no test" if comparison.gain.seeds == 1 else "no test"
    p = "p < 0.001" if comparison.p < 0.001 else f"p = {comparison.p:.3f}"
    if comparison.distinguishable:
        return f"{'better' if comparison.is_better else 'worse'} ({p})"
    return f"not distinguishable ({p}; {comparison.advice})"


def p_cell(comparison: Comparison | None) -> str:
    """Give the corrected p alone, for a table that has no room for the judgement."""
    if comparison is None or comparison.p is None:
        return ""
    return "< 0.001" if comparison.p < 0.001 else f"{comparison.p:.3f}"


def _other_split(results: Results, candidate: Candidate) -> str:
    """Add a sentence on the test split that the verdict does not lead with."""
    split = ID if results.test_split(candidate.dataset) == OOD else OOD
    comparison = comparisons.versus_baseline(results, candidate, split)
    if comparison is None:
        return ""
    where = "In domain" if split == ID else "On Hard, the examples that a weak model gets wrong,"
    return f". {where} it {_against(comparison, 'plain training', advise=False)}"


def _score(results: Results, candidate: Candidate, split: str) -> str:
    metric = results.objective.metric
    unit = "%" if metric.is_fraction else ""
    return text.interval(metric, results.estimate(candidate, split), unit=unit)


def _scores(results: Results, candidate: Candidate, *splits: str) -> str:
    return " and ".join(
        f"{_score(results, candidate, split)} {text.where(results.state, candidate.dataset, split)}"
        for split in splits
    )


def _sweep_finding(results: Results, dataset: str) -> str:
    chosen = [
        each
        for each in results.state.candidates_on(dataset)
        if each.rule == results.objective.split
    ]
    if not chosen:
        return "every setting had a seed that failed or gave no score, so there is no winner"
    winner, split, clauses = chosen[0], results.test_split(dataset), []
    default, baseline = results.default(dataset, winner.method), results.default(dataset)
    if baseline is not None and baseline.runs != winner.runs:
        clauses.append(
            _against(comparisons.versus_baseline(results, winner, split), "plain training")
        )
    if default is not None and default.runs == winner.runs:
        clauses.append("is the default")
    elif default is not None and default is not baseline:
        other = f"the default {text.assignments(default.params)}"
        clauses.append(_against(comparisons.versus_default(results, winner, split), other))
    label, failed = text.name(winner, marked=False), len(results.failures(winner))
    if failed:
        label += f", with {text.count(failed, 'failed seed')}"
    clauses.insert(0, f"scores {_score(results, winner, split)}")
    where = text.where(results.state, dataset, split)
    finding = f"the best setting is {label}: {where} it {' and '.join(clauses)}"
    return finding + _other_split(results, winner)


def _table_finding(results: Results, dataset: str) -> str:
    metric, split = results.objective.metric, results.test_split(dataset)
    candidates = [
        candidate for candidate in results.state.candidates if candidate.dataset == dataset
    ]
    estimates = [(candidate, results.estimate(candidate, split)) for candidate in candidates]
    scored = [(candidate, value) for candidate, value in estimates if value is not None]
    if not scored:
        if all(len(results.failures(each)) == len(each.runs) for each in candidates):
            return "every run failed"
        return f"no run has a score on {split}"
    best, _ = max(scored, key=lambda pair: metric.signed(pair[1].mean))
    if len(candidates) == 1:
        return f"{text.name(best)} scores {_scores(results, best, split)}"
    extreme = "highest" if metric.greater_is_better else "lowest"
    domain = text.domain(results.state, dataset, split).replace(" ", "-")
    opening = f"{text.name(best)} has the {extreme} {domain} mean, {_score(results, best, split)}"
    if best.method == BASELINE:
        return opening
    gain = _against(comparisons.versus_baseline(results, best, split), "plain training")
    return f"{opening}, and {gain}{_other_split(results, best)}"


def _against(comparison: Comparison | None, other: str, advise: bool = True) -> str:
    if comparison is None:
        return f"could not be compared with {other}, because runs failed or gave no score"
    size = difference(comparison)
    if comparison.p is None:
        return f"is untested against {other} ({size})"
    if comparison.distinguishable:
        return f"{'beats' if comparison.is_better else 'loses to'} {other} ({size})"
    advice = f"; {comparison.advice}" if advise else ""
    if comparison.is_lost_to_correction:
        other += f" once corrected for {comparison.family} comparisons"
    return f"is not distinguishable from {other} ({size}{advice})"


def difference(comparison: Comparison) -> str:
    metric, gain = comparison.metric, comparison.gain
    size = text.mean(metric, gain, "+") + (" points" if metric.is_fraction else "")
    if gain.half_width is None:
        seeds = "one seed, so" if gain.seeds == 1 else f"{gain.seeds} seeds, with"
        return f"{size} on {seeds} no interval"
    return f"{size}, 95% interval {text.ends(metric, gain, '+')}" + f", {gain.seeds} seeds" * (
        gain.seeds > 1
    )
