"""Names and numbers as text, and the study's verdict."""

from collections.abc import Mapping
from typing import Any

from mce.study.declaration import BASELINE
from mce.study.results import Comparison, Results
from mce.study.state import Arm, SearchState, Trial
from mce.study.statistics import MOST_SEEDS_ADVISED, Estimate
from mce.training.progress import DEGENERATE

OOD, ID = "ood_test", "id_test"
MISSING = "–"
SMOKE = "The smoke preset only checks that the code runs: these figures mean nothing."
HARD = (
    "The data for {} has no out-of-domain set. OOD here means Hard: the held-out examples that a "
    "weak model gets wrong. That favours any method that disagrees with it, so read ID too."
)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def assignments(params: Mapping[str, Any]) -> str:
    return " ".join(f"{k}={v:g}" if isinstance(v, float) else f"{k}={v}" for k, v in params.items())


def name(setting: Trial | Arm, marked: bool = True) -> str:
    marks = _marks(setting) if marked and isinstance(setting, Arm) else ""
    return f"{setting.method}{marks} {assignments(setting.params)}".strip()


def role(arm: Arm) -> str:
    """A name that is the same in every task, whatever values were chosen there."""
    rule = "" if arm.rule == "default" else f" tuned on {arm.rule}"
    return f"{arm.method}{_marks(arm)}{rule}"


def _marks(arm: Arm) -> str:
    return "*" * arm.starred + "†" * arm.needs_groups


def percent(value: Estimate | None, sign: str = "") -> str:
    if value is None:
        return MISSING
    mean = f"{100 * value.mean:{sign}.1f}"
    return mean if value.half_width is None else f"{mean} ± {100 * value.half_width:.1f}"


def judgement(comparison: Comparison | None) -> str:
    if comparison is None:
        return ""
    if comparison.p is None:
        return "one seed: no test"
    p = "p < 0.001" if comparison.p < 0.001 else f"p = {comparison.p:.3f}"
    if comparison.distinguishable:
        return f"{'better' if comparison.gain.mean > 0 else 'worse'} ({p})"
    return f"not distinguishable ({p}; {_settle(comparison)})"


def verdicts(results: Results) -> list[str]:
    """One sentence for each task, and one for the worst group if that is what selects."""
    state = results.state
    if not state.finished:
        done = f"{len(results.trainings())} of at most {count(state.most_runs(), 'run')}"
        return [f"The study is unfinished ({done}), so there is no verdict yet."]
    worst = [] if state.metric == "accuracy" else _worst_group_verdict(results)
    if state.kind == "sweep":
        return [*(_sweep_verdict(results, search) for search in state.searches), *worst]
    return [*(_table_verdict(results, task) for task in state.tasks), *worst]


def _worst_group_verdict(results: Results) -> list[str]:
    state = results.state
    split = state.tune_on.replace("dev", "test")
    scored = [(s, arm) for arm in state.arms if (s := results.estimate(arm, split, state.metric))]
    if len(scored) < 2:
        return []
    score, best = max(scored, key=lambda pair: pair[0].mean)
    return [f"On the worst group of {split}, {name(best)} has the highest mean, {percent(score)}%."]


def warnings(results: Results) -> list[str]:
    runs = results.trainings()
    found = [HARD.format(task) for task, about in results.state.tasks.items() if about.hard]
    if failed := results.failures():
        found.append(
            f"{count(len(failed), 'run')} failed. A searched setting with a failed seed cannot "
            "win, and a tested setting's mean is over the seeds that finished, as its row says."
        )
    if unsolved := sum(run.summary.get("solver_failures", 0) > 0 for run in runs):
        found.append(
            f"In {count(unsolved, 'run')}, some inner solves did not converge. Raise alpha."
        )
    if degenerate := sum(run.summary.get("degenerate", 0) > 0 for run in runs):
        found.append(f"In {count(degenerate, 'run')}: {DEGENERATE}")
    return found


def _settle(comparison: Comparison) -> str:
    seeds = comparison.seeds_to_settle
    if seeds is None and (comparison.gain.std or 0) < 1e-12:
        return "more seeds are needed"
    return f"{f'about {seeds}' if seeds else f'over {MOST_SEEDS_ADVISED:,}'} seeds would settle it"


def _points(comparison: Comparison) -> str:
    gain = comparison.gain
    if gain.half_width is None:
        return f"{100 * gain.mean:+.1f} points on one seed, so no interval"
    interval = f"95% interval {100 * gain.low:+.1f} to {100 * gain.high:+.1f}"
    return f"{100 * gain.mean:+.1f} points, {interval}, {count(gain.seeds, 'seed')}"


def _against(comparison: Comparison | None, other: str) -> str:
    if comparison is None:
        return f"could not be compared with {other}, because runs failed"
    if comparison.p is None:
        return f"is untested against {other} ({_points(comparison)})"
    if comparison.distinguishable:
        verb = "beats" if comparison.gain.mean > 0 else "loses to"
        return f"{verb} {other} ({_points(comparison)})"
    return f"is not distinguishable from {other} ({_points(comparison)}; {_settle(comparison)})"


def _sweep_verdict(results: Results, search: SearchState) -> str:
    task = search.task
    arms = [arm for arm in results.state.arms if (arm.task, arm.rule) == (task, search.tune_on)]
    if not arms:
        return f"On {task}, every setting had a failed seed, so there is no winner."
    winner, clauses = arms[0], []
    default, baseline = results.default(task, winner.method), results.default(task)
    if baseline is not None and baseline.runs != winner.runs:
        clauses.append(_against(results.versus_baseline(winner, OOD), "plain training"))
    if default is not None and default.runs == winner.runs:
        clauses.append("is the default")
    elif default is not None and default is not baseline:
        other = f"the default {assignments(default.params)}"
        clauses.append(_against(results.versus_default(winner, OOD), other))
    label = name(winner, marked=False)
    note = (
        f", with {count(len(failed), 'failed seed')}"
        if (failed := results.failures(winner))
        else ""
    )
    outcome = " and ".join(clauses)
    return f"On {task}, the best setting is {label}{note}: out of domain it {outcome}."


def _table_verdict(results: Results, task: str) -> str:
    arms = [arm for arm in results.state.arms if arm.task == task]
    scored = [(score, arm) for arm in arms if (score := results.estimate(arm, OOD))]
    if not scored:
        return f"On {task}, every run failed."
    score, best = max(scored, key=lambda pair: pair[0].mean)
    if len(arms) == 1:
        return f"On {task}, {name(best)} scores {percent(score)}% out of domain."
    opening = f"On {task}, {name(best)} has the highest out-of-domain mean, {percent(score)}%"
    if best.method == BASELINE and best.rule == "default":
        return f"{opening}."
    clause = _against(results.versus_baseline(best, OOD), "plain training")
    return f"{opening}, and {clause}."
