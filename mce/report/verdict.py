"""What a study found, in sentences. All of it is by the study's objective."""

from collections import defaultdict
from statistics import median

from mce.metrics.collapse import collapse_warning
from mce.metrics.inferred import INFERRED, MODELLED
from mce.metrics.standard import accuracy
from mce.report import text
from mce.report.baselines import baseline_metric, baseline_warnings
from mce.report.choice import conflict_warnings, dropped_cues, reason
from mce.study import comparisons, ranking
from mce.study.averaging import averaged_scores
from mce.study.choice import Choice
from mce.study.comparisons import Comparison
from mce.study.declaration import BASELINE
from mce.study.records import Metrics
from mce.study.results import ID, OOD, Results
from mce.study.state import Finalist

HARD = (
    "The data for {} has no out-of-domain set. OOD here means Hard: the held-out examples that a "
    "weak model gets wrong. That favours any method that disagrees with it, so read ID too."
)
WHERE = {OOD: "out of domain", ID: "in domain"}
STRAY = 0.08
MOST_NAMED = 10


def verdict_text(results: Results) -> str:
    """A line for each task."""
    return "\n".join(verdicts(results))


def verdicts(results: Results) -> list[str]:
    """A paragraph for each task."""
    state = results.state
    if not state.finished:
        done = f"{len(results.trainings())} of at most {text.count(state.most_runs(), 'run')}"
        return [f"The study is unfinished ({done}), so there is no verdict yet."]
    metric = results.objective.metric
    by = "" if metric == accuracy else f" by {text.described(metric)},"
    return [f"On {task},{by} {'. '.join(_sentences(results, task))}." for task in state.tasks]


def _sentences(results: Results, task: str) -> list[str]:
    """The first goes on from the task's name, and none has its full stop."""
    choice = results.choice(task)
    if choice is None:
        finding = _sweep_finding if results.state.kind == "sweep" else _table_finding
        sentences = [finding(results, task)]
    elif results.state.kind == "sweep":
        sentences = [_sweep_finding(results, task)]
        if choice.winner is choice.plain:
            sentences += ["The model to use is plain training", reason(results, choice)]
    else:
        sentences = [_choice_finding(results, choice), reason(results, choice)]
        sentences.append(dropped_cues(results, choice))
    return [sentence for sentence in (*sentences, _average(results)) if sentence]


def _choice_finding(results: Results, choice: Choice) -> str:
    winner, metric = choice.winner, results.objective.metric
    split = results.test_split(winner.task)
    where = "on Hard" if split == OOD and results.state.tasks[winner.task].hard else WHERE[split]
    unit = "%" if metric.is_fraction else ""
    scores = f"{text.interval(metric, results.estimate(winner, split), unit=unit)} {where}"
    if winner.method == BASELINE:
        if split == OOD:
            inside = text.interval(metric, results.estimate(winner, ID), unit=unit)
            scores = f"{inside} in domain and {scores}"
        is_tuned = winner.params and winner.rule != "default"
        tuned = f" with {text.assignments(winner.params)}" if is_tuned else ""
        return f"the choice is plain training{tuned}, which scores {scores}"
    gain = _against(comparisons.versus_baseline(results, winner, split), "plain training")
    opening = f"the choice is {text.name(winner, marked=False)}"
    return f"{opening}. It scores {scores}, and {gain}{_price(results, winner)}"


def _average(results: Results) -> str:
    runs, metric = ranking.averaged_runs(results), baseline_metric(results)
    if not runs:
        return ""
    scores = averaged_scores(results.store, runs, metric)
    hard = results.state.tasks[runs[0].spec.task].hard
    places = {ID: WHERE[ID], OOD: "on Hard" if hard else WHERE[OOD]}
    found = [f"{text.number(metric, scores[s])} {places[s]}" for s in places if s in scores]
    return (
        f"Those figures are for single models. The saved one averages {len(runs)} seeds' "
        f"predictions, and its {metric.title} is {' and '.join(found)}"
    )


def warnings(results: Results) -> list[str]:
    found = []
    for task, about in results.state.tasks.items():
        if about.hard:
            found.append(HARD.format(task))
    winner = ranking.winner(results)
    if winner is not None and winner.metrics["id_dev"].get("classes_predicted") == 1:
        found.append(
            f"The winning model ({winner.spec.method}, seed {winner.spec.seed}) is constant: it "
            "predicts one class for every example of id_dev. Train for longer, or choose with "
            "--tune-on id_dev --select balanced-accuracy."
        )
    found += [*_collapse_warnings(results), *_stray_seed_warnings(results)]
    found += [*baseline_warnings(results), *conflict_warnings(results)]
    failed = len(results.failures())
    if failed:
        found.append(
            f"{text.count(failed, 'run')} failed. A searched setting with a failed seed cannot "
            "win, and a tested setting's mean is over the seeds that finished, as its row says."
        )
    finished = [run for run in results.runs.values() if run.status == "ok"]
    for metric in results.state.own_metrics:
        undefined = sum(any(metric.name not in s for s in _real(run.metrics)) for run in finished)
        if undefined:
            found.append(
                f"In {text.count(undefined, 'run')}, {metric.name} was not finite on some split. "
                "Means leave those values out, and a setting cannot win by them."
            )
    summaries = [run.summary for run in results.trainings()]
    for name, warning in results.state.method_notes.problems.items():
        affected = sum(summary.get(name, 0) > 0 for summary in summaries)
        if affected:
            found.append(f"In {text.count(affected, 'run')}: {warning}")
    return found


def _real(metrics: Metrics) -> list[dict[str, float]]:
    """The scores of the splits that have examples of their own."""
    return [found for split, found in metrics.items() if split not in (INFERRED, MODELLED)]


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


def _collapse_warnings(results: Results) -> list[str]:
    """For the tested settings. A search is expected to try some poor ones."""
    if results.state.preset == "smoke":
        return []
    found = []
    for finalist in results.state.arms:
        seeds: dict[str, list[int]] = defaultdict(list)
        for run in results.finished_runs(finalist):
            collapse = collapse_warning(run.metrics.get("id_dev", {}))
            if collapse is not None:
                seeds[collapse].append(run.spec.seed)
        for collapse, which in seeds.items():
            where = f"On id_dev of {finalist.task}, {text.name(finalist, marked=False)}"
            found.append(f"{where} ({_seeds(which)}) {collapse}")
    return list(dict.fromkeys(found))


def _seeds(numbers: list[int]) -> str:
    named, others = ", ".join(map(str, numbers[:MOST_NAMED])), len(numbers) - MOST_NAMED
    listed = f"{named} and {others:,} more" if others > 0 else named
    return f"seeds {listed}" if len(numbers) > 1 else f"seed {listed}"


def _stray_seed_warnings(results: Results) -> list[str]:
    """A strong model that took the shortcut first looks healthy in domain."""
    objective, found = results.objective, []
    if results.state.preset == "smoke" or not objective.metric.is_fraction:
        return []
    for finalist in results.state.arms:
        values = results.values(finalist, objective.split)
        if len(values) < 3 or finalist.method == BASELINE:
            continue
        middle = median(values.values())
        stray = [s for s, v in values.items() if objective.metric.merit(middle - v) > STRAY]
        if stray:
            found.append(
                f"On {objective.split} of {finalist.task}, {text.name(finalist, marked=False)} "
                f"({_seeds(stray)}) is over "
                f"{100 * STRAY:.0f} points behind its other seeds. Its strong model may have taken "
                "the shortcut in the first steps. Try --set warmup=0.4, a lower lr or a higher w."
            )
    return list(dict.fromkeys(found))


def _price(results: Results, finalist: Finalist) -> str:
    """A second sentence, to follow an out-of-domain gain."""
    comparison = comparisons.versus_baseline(results, finalist, ID)
    if comparison is None or results.test_split(finalist.task) == ID:
        return ""
    return f". In domain it {_against(comparison, 'plain training', advise=False)}"


def _sweep_finding(results: Results, task: str) -> str:
    chosen = [
        each for each in results.state.finalists(task) if each.rule == results.objective.split
    ]
    if not chosen:
        return "every setting had a seed that failed or gave no score, so there is no winner"
    winner, split, clauses = chosen[0], results.test_split(task), []
    default, baseline = results.default(task, winner.method), results.default(task)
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
    finding = f"the best setting is {label}: {WHERE[split]} it {' and '.join(clauses)}"
    return finding + _price(results, winner)


def _table_finding(results: Results, task: str) -> str:
    metric, split = results.objective.metric, results.test_split(task)
    finalists = [finalist for finalist in results.state.arms if finalist.task == task]
    estimates = [(finalist, results.estimate(finalist, split)) for finalist in finalists]
    scored = [(finalist, value) for finalist, value in estimates if value is not None]
    if not scored:
        if all(len(results.failures(each)) == len(each.runs) for each in finalists):
            return "every run failed"
        return f"no run has a score on {split}"
    best, value = max(scored, key=lambda pair: metric.merit(pair[1].mean))
    score = text.interval(metric, value, unit="%" if metric.is_fraction else "")
    if len(finalists) == 1:
        return f"{text.name(best)} scores {score} {WHERE[split]}"
    extreme = "highest" if metric.greater_is_better else "lowest"
    opening = f"{text.name(best)} has the {extreme} {WHERE[split].replace(' ', '-')} mean, {score}"
    if best.method == BASELINE:
        return opening
    gain = _against(comparisons.versus_baseline(results, best, split), "plain training")
    return f"{opening}, and {gain}{_price(results, best)}"


def _against(comparison: Comparison | None, other: str, advise: bool = True) -> str:
    if comparison is None:
        return f"could not be compared with {other}, because runs failed or gave no score"
    difference = _difference(comparison)
    if comparison.p is None:
        return f"is untested against {other} ({difference})"
    if comparison.distinguishable:
        return f"{'beats' if comparison.is_better else 'loses to'} {other} ({difference})"
    advice = f"; {comparison.advice}" if advise else ""
    if comparison.is_lost_to_correction:
        other += f" once corrected for {comparison.family} comparisons"
    return f"is not distinguishable from {other} ({difference}{advice})"


def _difference(comparison: Comparison) -> str:
    metric, gain = comparison.metric, comparison.gain
    size = text.mean(metric, gain, "+") + (" points" if metric.is_fraction else "")
    if gain.half_width is None:
        seeds = "one seed, so" if gain.seeds == 1 else f"{gain.seeds} seeds, with"
        return f"{size} on {seeds} no interval"
    return f"{size}, 95% interval {text.ends(metric, gain, '+')}, {text.count(gain.seeds, 'seed')}"
