"""The plan, as it is printed before a study and by `--dry-run`."""

import math

from mce.engine.estimate import remaining_seconds
from mce.engine.resources import Layout
from mce.engine.scheduler import Scheduler
from mce.metrics.standard import accuracy
from mce.planning.plan import Plan
from mce.report.data_tables import data_lines
from mce.report.text import count, described, duration, name
from mce.tasks import get_task

WHOLE_TEST = (
    "ood_test stays whole, so choices are made from id_dev. "
    "--tune-on ood_dev would take a third of it to make them on."
)


def describe_plan(scheduler: Scheduler) -> list[str]:
    state = scheduler.state
    rows = [("Study", f"{state.id}, preset {state.preset}")]
    for dataset, about in state.datasets.items():
        rows.append(("Data", f"{dataset}, from {about.description}"))
        rows += [("", note) for note in scheduler.plan.configs.datasets[dataset].source.notes]
        if "ood_dev" not in about.dev_splits:
            rows.append(("", WHOLE_TEST))
        rows += data_lines(about)
    if state.objective.metric != accuracy:
        rows.append(("Select", f"{described(state.objective.metric)} on {state.objective.split}"))
    if state.selector == "trade_off" and (state.shift_weight < 1 or state.max_id_loss is not None):
        shares = {state.tune_on: state.shift_weight, "the in-domain score": 1 - state.shift_weight}
        terms = (
            key if share == 1 else f"{share:g} × {key}" for key, share in shares.items() if share
        )
        rule = " + ".join(terms)
        if state.max_id_loss is not None:
            rule += f", at most {state.max_id_loss:g} points behind plain training in domain"
        rows.append(("Choose", f"by {rule}"))
    if state.own_metrics:
        rows.append(("Metrics", ", ".join(described(own.metric) for own in state.own_metrics)))
    for search in state.searches:
        size = f"{count(search.budget, 'config')} × {count(search.seeds, 'seed')}"
        if search.minutes:
            size = f"at most {size}, as many as end within {search.minutes:g} min"
        rows.append(("Search", f"{search.dataset}: {size}, {search.sampler} on {search.tune_on}"))
        if search.pruner not in ("racing", "all_seeds"):
            rows.append(("", f"  {search.pruning}"))
        for method, axes in search.spaces.items():
            ranges = "; ".join(f"{key} = {axis}" for key, axis in axes.items())
            rows.append(("", f"  {method}: {ranges or 'its defaults'}"))
    methods = ", ".join(dict.fromkeys(candidate.method for candidate in state.candidates))
    tested = f"{methods} at the defaults, and the winners" if state.searches else methods
    if state.factors:
        crossed = " × ".join(f"{len(levels)} {key}" for key, levels in state.factors.items())
        tested = f"{count(len(state.candidates), 'cell')} ({crossed})"
    seeds = f"seed {state.seeds[0]}" if len(state.seeds) == 1 else count(len(state.seeds), "seed")
    if all(candidate.exact for candidate in state.candidates):
        tested, seeds = ", ".join(dict.fromkeys(map(name, state.candidates))), "one fit each"
    rows += [("Test", f"{tested}, with {seeds}")] * bool(tested)
    stored = len(scheduler.replay.ended)
    bound = "at most " if state.searches and not state.finished else ""
    if bound and any(search.minutes for search in state.searches):
        bound = "so far "
    rows.append(("Runs", f"{stored} stored, {bound}{state.most_runs - stored} to train"))
    rows.append(("Out", str(scheduler.store.out)))
    rows += [("Warning", text) for text in scheduler.plan.state.warnings]
    return [f"{label:<8}{text}" for label, text in rows]


def describe_needs(plan: Plan) -> list[str]:
    lines = []
    for dataset, about in plan.configs.datasets.items():
        needs, source = get_task(about.task).protocol.needs(plan.state.preset), about.source
        needs += [f"It will download {item.url}." for item in source.downloads if not item.cached]
        if needs:
            lines += [f"{'Needs':<8}{dataset}:", *(f"{'':<10}{need}" for need in needs)]
    return lines


def describe_layout(scheduler: Scheduler, layout: Layout) -> list[str]:
    each = count(layout.cpus, "CPU") + (f" and {layout.gpus:g} GPU" if layout.gpus else "")
    where = f"{count(layout.workers, 'worker')} of {each}" if layout.workers else each
    lines = [f"{'Layout':<8}{where} a run, {count(layout.at_once, 'run')} at a time"]
    searches = scheduler.state.searches
    if searches and all(
        (search.sampler not in ("random", "grid", "nearby") or search.minutes)
        and search.lag < search.budget
        for search in searches
    ):
        busy = sum(
            search.lag * (1 if search.pruner == "halving" else search.seeds) for search in searches
        )
        if busy < layout.at_once:
            lines.append(
                f"Warning: with --lag {searches[0].lag}, the search keeps at most {busy} of the "
                f"{layout.at_once} slots busy. A larger --lag fills them, but is a new search."
            )
    return lines


def describe_time(scheduler: Scheduler, layout: Layout) -> str:
    missing, minutes = scheduler.replay.runs_left().total(), scheduler.plan.configs.study.minutes
    seconds = remaining_seconds(scheduler, layout.cpus, layout.device)
    seconds *= math.ceil(missing / layout.at_once) / max(missing, 1)
    about = "if every run takes all its steps, at this machine's speed, plus Ray's start-up"
    if math.isnan(seconds):
        time = "unknown until each method has finished a run"
    else:
        time = f"about {duration(seconds)}, {about}" if missing else "nothing to train"
    if missing and minutes:
        time = f"about {minutes:g} min, as asked. What it must run: {time}"
    return f"{'Time':<8}{time}"
