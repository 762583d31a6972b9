"""What the commands do, from a checked request to the printed result."""

import contextlib
import dataclasses
import gc
import math

from rich.console import Console

from mce.cli.places import resolve_out, wandb_folder
from mce.cli.plan_text import describe_layout, describe_needs, describe_plan
from mce.engine.launch import carry_out, fit_layout, prepare_data
from mce.engine.resources import Layout
from mce.report import audit as audit_report
from mce.report import exports, words
from mce.report.files import Written, write_files
from mce.report.terminal import LiveProgress, make_console, print_audit, print_results
from mce.report.wandb.view import WandbView
from mce.report.watch import watching
from mce.study import estimate
from mce.study.audit import audit
from mce.study.declaration import Audit, Study
from mce.study.model import SavedModel, save_model, winner
from mce.study.plan import Plan
from mce.study.results import Results
from mce.study.schedule import Schedule
from mce.study.store import Store

# Or the collector would keep scanning torch's objects while runs are read, and again at exit.
gc.freeze()


def run(study: Study, layout: Layout, out: str | None, dry_run: bool) -> int:
    console, plan = make_console(), Plan(study, without_data=dry_run)
    if layout.workers is None and any(source.streamed for source in plan.sources.values()):
        layout = dataclasses.replace(layout, workers=1)
    store = Store(resolve_out(f"results/{study.name}" if out is None else out))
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
        return 0

    wandb = WandbView(console, store, wandb_folder(store.out))
    with contextlib.closing(wandb):
        progress = LiveProgress(console, schedule.runs)
        with contextlib.ExitStack() as stack:

            def start(fitted: Layout) -> None:
                console.print("\n".join(describe_layout(schedule, fitted)), end="\n\n")
                plan.check_models()
                prepare_data(plan, store, fitted, progress.note_on_data, progress)
                schedule.save()
                stack.enter_context(progress)
                stack.enter_context(watching(store, plan.state.id, progress.update))
                stack.enter_context(watching(store, plan.state.id, wandb.update))
                stack.callback(schedule.save)

            carry_out(schedule, layout, start, progress)
        schedule.save()
        results = Results(store, plan.state, schedule.runs)
        if isinstance(study, Audit) and not results.failures():
            _audit(console, results)
            wandb.finish(results, pictures=[])
            return 0
        written = _publish(console, results)
        if len(plan.tasks) == 1 and (best := winner(results)) is not None:
            save_model(results, best, store.out / "model")
            chosen = f"{best.spec.method}, seed {best.spec.seed}, the best on {plan.state.tune_on}"
            console.print(f"{'Model':<8}{store.out}/model ({chosen})")
        wandb.finish(results, written.pictures)
    return 1 if results.failures() else 0


def report(folder: str, study: str | None) -> int:
    console, store = make_console(), Store(resolve_out(folder))
    results = Results(store, store.study(study))
    store.out.require_writable("folder, by copying this one")
    # An unfinished study may be running, and then its own process has the W&B runs open.
    if results.state.finished:
        with contextlib.closing(WandbView(console, store, wandb_folder(store.out))) as wandb:
            written = _publish(console, results)
            wandb.finish(results, written.pictures)
    else:
        _publish(console, results)
    if others := [found for found in store.study_ids() if found != results.state.id]:
        console.print(f"{'Also':<8}--study {', '.join(others)}")
    return 0


def _publish(console: Console, results: Results) -> Written:
    print_results(console, results)
    written, out = write_files(results), results.store.out
    console.print(f"\n{'Report':<8}{out}/report.html\n{'Runs':<8}{out}/results.parquet")
    console.print(f"{'More':<8}{written.folder} (Markdown, CSV, LaTeX, figures)")
    return written


def _audit(console: Console, results: Results) -> None:
    (found,), out = results.runs.values(), results.store.out
    write_files(results)
    save_model(results, found, out / "model")
    findings = audit(SavedModel.load(out), results.store.data(found.spec.data))
    out.write("scores.parquet", exports.parquet(findings.scores))
    out.write("audit.html", audit_report.page(results, findings))
    print_audit(
        console, audit_report.audit_tables(results, findings), audit_report.verdict(findings)
    )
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
        time = f"about {words.duration(seconds)}, {about}" if missing else "nothing to train"
    console.print(f"{'Time':<8}{time}")
