"""The plan, as it is printed before a study and by `--dry-run`."""

from mce.engine.resources import Layout
from mce.metrics.standard import accuracy
from mce.report.data_tables import data_lines
from mce.report.text import count, described
from mce.study.plan import Plan
from mce.study.preflight import cautions
from mce.study.schedule import Schedule
from mce.tasks import get_task

WHOLE_TEST = (
    "ood_test stays whole, so choices are made from id_dev. "
    "--tune-on ood_dev would take a third of it to make them on."
)


def describe_plan(schedule: Schedule) -> list[str]:
    state = schedule.state
    rows = [("Study", f"{state.id}, preset {state.preset}")]
    for task, about in state.tasks.items():
        rows.append(("Data", f"{task}, from {about.description}"))
        rows += [("", note) for note in schedule.plan.sources[task].notes]
        if "ood_dev" not in about.dev_splits:
            rows.append(("", WHOLE_TEST))
        rows += data_lines(about)
    if state.objective.metric != accuracy:
        rows.append(("Select", f"{described(state.objective.metric)} on {state.objective.split}"))
    if state.max_id_loss is not None:
        price = f"at most {state.max_id_loss:g} points behind plain training in domain"
        rows.append(("Choose", f"what is clearly best on {state.tune_on}, and {price}"))
    if any(about.reference for about in state.tasks.values()):
        rows.append(("", "The weak model is first trained alone, as a reference."))
    if state.own_metrics:
        rows.append(("Metrics", ", ".join(described(own.metric) for own in state.own_metrics)))
    for search in state.searches:
        size = f"{count(search.budget, 'setting')} × {count(search.seeds, 'seed')}"
        if search.minutes:
            size = f"at most {size}, as many as end within {search.minutes:g} min"
        rows.append(("Search", f"{search.task}: {size}, {search.sampler} on {search.tune_on}"))
        if search.halving:
            rows.append(
                ("", "  Halving: only the best third go on, after 25%, 50% and all of a seed.")
            )
        for method, axes in search.spaces.items():
            ranges = "; ".join(f"{name} = {axis}" for name, axis in axes.items())
            rows.append(("", f"  {method}: {ranges or 'its defaults'}"))
    methods = ", ".join(dict.fromkeys(arm.method for arm in state.arms))
    tested = f"{methods} at the defaults, and the winners" if state.searches else methods
    if state.kind == "auto":
        tested = "plain training, at its default and tuned, and the best remedy"
    seeds = f"seed {state.seeds[0]}" if state.kind == "run" else count(len(state.seeds), "seed")
    rows.append(("Test", f"{tested}, with {seeds}"))
    stored = schedule.stored
    bound = "at most " if state.searches and not state.finished else ""
    if bound and any(search.minutes for search in state.searches):
        bound = "so far "
    rows.append(("Runs", f"{stored} stored, {bound}{state.most_runs() - stored} to train"))
    rows.append(("Out", str(schedule.store.out)))
    rows += [("Warning", text) for text in cautions(schedule.plan)]
    return [f"{label:<8}{text}" for label, text in rows]


def describe_needs(plan: Plan) -> list[str]:
    lines = []
    for task, source in plan.sources.items():
        needs = get_task(task).protocol.needs(plan.study.preset)
        needs += [f"It will download {item.url}." for item in source.downloads if not item.cached]
        if needs:
            lines += [f"{'Needs':<8}{task}:", *(f"{'':<10}{need}" for need in needs)]
    return lines


def describe_layout(schedule: Schedule, layout: Layout) -> list[str]:
    each = count(layout.cpus, "CPU") + (f" and {layout.gpus:g} GPU" if layout.gpus else "")
    where = f"{count(layout.workers, 'worker')} of {each}" if layout.workers else each
    lines = [f"{'Layout':<8}{where} a run, {count(layout.at_once, 'run')} at a time"]
    searches = schedule.state.searches
    if searches and all(
        (search.sampler not in ("random", "grid", "nearby") or search.minutes)
        and search.lag < search.budget
        for search in searches
    ):
        busy = sum(search.lag * (1 if search.halving else search.seeds) for search in searches)
        if busy < layout.at_once:
            lines.append(
                f"Warning: with --lag {searches[0].lag}, the search keeps at most {busy} of the "
                f"{layout.at_once} places busy. A larger --lag fills them, but is a new search."
            )
    return lines
