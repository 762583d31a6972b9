"""Takes a study from its design to its files: plan, build what is missing, and publish."""

import contextlib
import dataclasses
import functools
import os
from typing import NamedTuple

import torch
from rich.console import Console

from mce import plugins
from mce.analysis.results import Results
from mce.analysis.soundness import damaged_runs
from mce.api.notebook import NotebookProgress, in_notebook
from mce.api.overwriting import check_report, check_study
from mce.api.places import resolve_out, wandb_folder
from mce.api.plan_text import describe_layout, describe_needs, describe_plan, describe_time
from mce.api.study_file import provenance, study_yaml
from mce.artifacts.sanity_check import check_models
from mce.designs.base import Design
from mce.engine.launch import build_missing, fit_layout
from mce.engine.resources import Layout
from mce.engine.scheduler import Scheduler
from mce.planning import Plan
from mce.report.publisher import Publisher
from mce.report.terminal import LiveProgress
from mce.report.wandb.view import WandbView
from mce.report.warnings import warnings_among
from mce.report.watch import watching
from mce.store.heartbeat import beating
from mce.store.layout import Store

# Outputs are checked first, and the weights of the model that they choose after that.
MOST_REPAIRS = 2


class Outcome(NamedTuple):
    """`tracebacks` are those of the runs that failed in a user's code, each once.

    `warnings` are those that were printed while the study ran.
    """

    results: Results
    tracebacks: list[str]
    warnings: list[str]


@plugins.users_code("Your code")
def run(design: Design, layout: Layout, console: Console, show_tables: bool) -> Outcome:
    plugins.require_unedited(*filter(plugins.is_import_path, design.names()))
    store = Store(
        resolve_out(f"results/{design.name}" if design.out is None else os.fspath(design.out))
    )
    plan = design.plan()
    sources = [dataset.source for dataset in plan.configs.datasets.values()]
    if layout.workers is None and any(source.streamed for source in sources):
        layout = dataclasses.replace(layout, workers=1)
    check_study(store, plan.state, design.data, design.outputs)
    if design.dry_run:
        store.exists()  # refuses a newer format
    else:
        store.create()
    scheduler = Scheduler(plan, store, read_only=design.dry_run)
    console.print("\n".join(describe_plan(scheduler)))
    warned = [*warnings_among(n for source in sources for n in source.notes), *plan.state.warnings]
    if design.dry_run:
        layout = fit_layout(layout)
        lines = [*describe_needs(plan), *describe_layout(scheduler, layout)]
        console.print("\n".join(lines))
        console.print(describe_time(scheduler, layout))
        return Outcome(Results(store, scheduler.state, scheduler.runs), [], warned)

    origin = provenance()
    own = {name: plan.configs.own_metrics(name) for name in plan.configs.datasets}
    with contextlib.closing(WandbView(console, store, wandb_folder(store.out))) as wandb:
        for repairs in range(MOST_REPAIRS + 1):
            scheduler.state.provenance = origin
            warned += _build(scheduler, layout, console, wandb)
            results = Results(store, scheduler.state, scheduler.runs, own)
            if repairs == MOST_REPAIRS or not (damaged := damaged_runs(results)):
                break
            for damaged_run in damaged:
                store.forget(damaged_run)
            warned.append("a run's files are damaged, so it is trained again.")
            console.print(f"\nWarning: {warned[-1]}\n")
            scheduler = Scheduler(plan, store)
        # Again, since a file may have been put there during the training.
        check_study(store, plan.state, design.data, design.outputs)
        (store.out / "studies" / plan.state.id).write("study.yaml", study_yaml(design, origin))
        publisher = Publisher(results, console, show_tables, sources, warned, layout.device)
        design.publish(publisher)
        wandb.finish(results, publisher.pictures)
    return Outcome(results, list(scheduler.tracebacks.values()), warned + wandb.warnings)


def report(folder: str, study: str | None, console: Console) -> None:
    """Write a study's files again, and send W&B what it lacks."""
    store = Store(resolve_out(folder))
    results = Results.read(store, study)
    check_report(store, results.state)
    store.out.require_writable("folder, by copying this one")
    publisher = Publisher(results, console)
    publisher.report()
    # An unfinished study may be running, and then its own process has the W&B runs open.
    if results.state.finished:
        with contextlib.closing(WandbView(console, store, wandb_folder(store.out))) as wandb:
            wandb.finish(results, publisher.pictures)
    others = [other for other in store.study_ids() if other != results.state.id]
    if others:
        console.print(f"{'Also':<8}--study {', '.join(others)}")


def _build(scheduler: Scheduler, layout: Layout, console: Console, wandb: WandbView) -> list[str]:
    """Build what is missing, and return the warnings that were printed meanwhile."""
    kind = NotebookProgress if in_notebook() and not console.quiet else LiveProgress
    progress = kind(console, scheduler.runs, scheduler.pace)
    if not scheduler.finished:
        for warning in _check_models(scheduler.plan, scheduler.store):
            progress.warn(warning)
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            beating(scheduler.store, scheduler.state.id, scheduler.pace.seconds_left)
        )
        # Training in this process changes these, and the program may go on to use torch.
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        cudnn = torch.backends.cudnn
        stack.callback(setattr, cudnn, "deterministic", cudnn.deterministic)

        def show_layout(fitted: Layout) -> None:
            lines = describe_layout(scheduler, fitted)
            console.print("\n".join(lines), end="\n\n")
            progress.warnings += warnings_among(lines)

        @functools.cache
        def follow() -> None:
            scheduler.save()
            stack.enter_context(progress)
            stack.enter_context(watching(scheduler, progress.update))
            stack.enter_context(watching(scheduler, wandb.update))
            stack.callback(scheduler.save)

        progress.on_starting, progress.on_training = show_layout, follow
        build_missing(scheduler, layout, progress)
    scheduler.save()
    scheduler.store.save_index(scheduler.state.id)
    return progress.warnings


def _check_models(plan: Plan, store: Store) -> list[str]:
    warnings = []
    for name, dataset in plan.configs.datasets.items():
        examples = (example for example in plan.examples if example.dataset == name)
        specs = [plan.configs.spec(name, c.method, c.settings, 0) for c in examples]
        warnings += check_models(specs, dataset.source, store)
    return list(dict.fromkeys(warnings))
