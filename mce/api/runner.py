"""A study from its declaration to its files: plan, train what is missing, and report."""

import contextlib
import dataclasses
import math
import os
from typing import NamedTuple

import torch
from rich.console import Console

from mce import plugins
from mce.api.notebook import NotebookProgress, in_notebook
from mce.api.options import Options
from mce.api.places import resolve_out, wandb_folder
from mce.api.plan_text import describe_layout, describe_needs, describe_plan
from mce.engine.launch import fit_layout, prepare_data, train_missing
from mce.engine.resources import Layout
from mce.report import audit as audit_report
from mce.report import text
from mce.report.files import Written, write_files
from mce.report.terminal import LiveProgress, print_audit, print_results
from mce.report.wandb.view import WandbView
from mce.report.watch import watching
from mce.study import estimate
from mce.study.audit import audit
from mce.study.declaration import Audit, Study
from mce.study.model import SavedModel, save_model
from mce.study.plan import Plan
from mce.study.results import Results
from mce.study.schedule import Schedule
from mce.study.store import Store


class Outcome(NamedTuple):
    """`tracebacks` are those of the runs that failed in a user's code, each once."""

    results: Results
    tracebacks: list[str]


@plugins.users_code("Your code")
def run(
    study: Study, layout: Layout, options: Options, console: Console, show_tables: bool
) -> Outcome:
    """Of `options`, this reads `out` and `dry_run`."""
    dry_run = options.get("dry_run", False)
    plugins.require_unedited(*filter(plugins.is_import_path, study.names()))
    store = Store(resolve_out(os.fspath(options.get("out", f"results/{study.name}"))))
    plan = Plan(study, without_data=dry_run, store=store)
    if layout.workers is None and any(source.streamed for source in plan.sources.values()):
        layout = dataclasses.replace(layout, workers=1)
    plan.check_batches(layout.workers or 1)
    if dry_run:
        store.exists()  # refuses a newer format
    else:
        store.create()
    schedule = Schedule(plan, store, read_only=dry_run)
    console.print("\n".join(describe_plan(schedule)))
    if dry_run:
        for line in describe_needs(plan):
            console.print(line)
        _print_estimate(console, schedule, fit_layout(layout))
        return Outcome(Results(store, plan.state, schedule.runs), [])

    with contextlib.closing(WandbView(console, store, wandb_folder(store.out))) as wandb:
        _train(schedule, layout, console, wandb)
        results = Results(store, plan.state, schedule.runs)
        if isinstance(study, Audit) and not results.failures():
            _audit(console, plan, results, show_tables)
            wandb.finish(results, pictures=[])
        else:
            written = _publish(console, results, show_tables)
            _save_winner(console, plan, results)
            wandb.finish(results, written.pictures)
    return Outcome(results, list(schedule.tracebacks.values()))


def report(folder: str, study: str | None, console: Console) -> None:
    """Write a study's files again, and send W&B what it lacks."""
    store = Store(resolve_out(folder))
    results = Results(store, store.study(study))
    store.out.require_writable("folder, by copying this one")
    written = _publish(console, results, show_tables=True)
    # An unfinished study may be running, and then its own process has the W&B runs open.
    if results.state.finished:
        with contextlib.closing(WandbView(console, store, wandb_folder(store.out))) as wandb:
            wandb.finish(results, written.pictures)
    others = [found for found in store.study_ids() if found != results.state.id]
    if others:
        console.print(f"{'Also':<8}--study {', '.join(others)}")


def _train(schedule: Schedule, layout: Layout, console: Console, wandb: WandbView) -> None:
    plan, store = schedule.plan, schedule.store
    kind = NotebookProgress if in_notebook() and not console.quiet else LiveProgress
    progress = kind(console, schedule.runs)
    with contextlib.ExitStack() as stack:
        # Training in this process changes these, and the program may go on to use torch.
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        cudnn = torch.backends.cudnn
        stack.callback(setattr, cudnn, "deterministic", cudnn.deterministic)

        def start(fitted: Layout) -> None:
            console.print("\n".join(describe_layout(schedule, fitted)), end="\n\n")
            plan.check_models()
            prepare_data(plan, store, fitted, progress.note_on_data, progress)
            schedule.save()
            stack.enter_context(progress)
            stack.enter_context(watching(store, plan.state.id, progress.update))
            stack.enter_context(watching(store, plan.state.id, wandb.update))
            stack.callback(schedule.save)

        train_missing(schedule, layout, start, progress)
    schedule.save()


def _publish(console: Console, results: Results, show_tables: bool) -> Written:
    if show_tables:
        print_results(console, results)
    written, out = write_files(results), results.store.out
    console.print(f"\n{'Report':<8}{out}/report.html\n{'Runs':<8}{out}/results.parquet")
    console.print(f"{'More':<8}{written.folder} (Markdown, CSV, LaTeX, figures)")
    return written


def _save_winner(console: Console, plan: Plan, results: Results) -> None:
    best, out = results.winner(), results.store.out
    if best is not None and len(results.state.tasks) == 1:
        save_model(results, best, out / "model", plan.sources[best.spec.task].recipe)
        chosen = f"{best.spec.method}, seed {best.spec.seed}, the best {results.objective}"
        console.print(f"{'Model':<8}{out}/model ({chosen})")


def _audit(console: Console, plan: Plan, results: Results, show_tables: bool) -> None:
    (found,), out = results.runs.values(), results.store.out
    write_files(results)
    save_model(results, found, out / "model", plan.sources[found.spec.task].recipe)
    findings = audit(SavedModel.load(out))
    summary = audit_report.write(results, findings)
    if show_tables:
        print_audit(console, summary.tables, summary.verdict)
    console.print(f"\n{'Audit':<8}{out}/audit.html\n{'Scores':<8}{out}/scores.parquet")


def _print_estimate(console: Console, schedule: Schedule, layout: Layout) -> None:
    console.print("\n".join(describe_layout(schedule, layout)))
    missing = schedule.state.most_runs() - schedule.stored
    rounds = math.ceil(missing / layout.at_once)
    seconds = estimate.remaining_seconds(schedule, layout.cpus) * rounds / max(missing, 1)
    about = "if every run takes all its steps, at this machine's speed, plus Ray's start-up"
    if math.isnan(seconds):
        time = "unknown until each method has finished a run"
    else:
        time = f"about {text.duration(seconds)}, {about}" if missing else "nothing to train"
    console.print(f"{'Time':<8}{time}")
