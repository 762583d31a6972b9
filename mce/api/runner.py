"""A study from its declaration to its files: plan, train what is missing, and report."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from rich.console import Console

from mce import plugins
from mce.api.notebook import NotebookProgress, in_notebook
from mce.api.options import Options
from mce.api.overwriting import check_report, check_study
from mce.api.places import resolve_out, wandb_folder
from mce.api.plan_text import describe_layout, describe_needs, describe_plan
from mce.engine.launch import fit_layout, mend_data, prepare_data, train_missing
from mce.engine.resources import Layout
from mce.errors import DamagedError
from mce.model.files import ModelFiles
from mce.model.saved import SavedModel
from mce.report import audit as audit_report
from mce.report import text
from mce.report.files import Written, write_files
from mce.report.terminal import LiveProgress, print_audit, print_results
from mce.report.wandb.view import WandbView
from mce.report.warnings import warnings_among
from mce.report.watch import watching
from mce.study import estimate, ranking
from mce.study.audit import audit
from mce.study.audit.reliance import Reliance, measure_reliance, store_reliance, stored_reliance
from mce.study.declaration import Audit, Auto, Study
from mce.study.plan import Plan
from mce.study.preflight import cautions, check_batches, check_models, finalists_to_check
from mce.study.records import Run
from mce.study.results import Results
from mce.study.schedule import Schedule
from mce.study.store import Store
from mce.study.winner import model_of, own_folder, save_model, winning_model
from mce.tasks import OWN_DATA_TASKS


class Outcome(NamedTuple):
    """`tracebacks` are those of the runs that failed in a user's code, each once.

    `warnings` are those that were printed while the study ran.
    """

    results: Results
    tracebacks: list[str]
    warnings: list[str]


class _RunLost(DamagedError):
    """Weights and outputs are checked only once they are needed, which is after all training."""


@plugins.users_code("Your code")
def run(
    study: Study, layout: Layout, options: Options, console: Console, show_tables: bool
) -> Outcome:
    """Of `options`, this reads `out` and `dry_run`."""
    warned: list[str] = []
    for _ in ("lost outputs", "lost weights"):
        try:
            return _run(study, layout, options, console, show_tables, warned)
        except _RunLost:
            warned.append("a run's files are damaged, so it is trained again.")
            console.print(f"\nWarning: {warned[-1]}\n")
    return _run(study, layout, options, console, show_tables, warned)


def _run(
    study: Study,
    layout: Layout,
    options: Options,
    console: Console,
    show_tables: bool,
    warned: list[str],
) -> Outcome:
    dry_run = options.get("dry_run", False)
    plugins.require_unedited(*filter(plugins.is_import_path, study.names()))
    store = Store(resolve_out(os.fspath(options.get("out", f"results/{study.name}"))))
    plan = Plan(study, without_data=dry_run, store=store)
    if layout.workers is None and any(source.streamed for source in plan.sources.values()):
        layout = dataclasses.replace(layout, workers=1)
    check_batches(plan, layout.workers or 1)
    check_study(store, plan.state, study.data, isinstance(study, Audit))
    if dry_run:
        store.exists()  # refuses a newer format
    else:
        store.create()
    notes = (note for source in plan.sources.values() for note in source.notes)
    plan.state.warnings = [*warnings_among(notes), *cautions(plan)]
    warned += plan.state.warnings
    schedule = Schedule(plan, store, read_only=dry_run)
    console.print("\n".join(describe_plan(schedule)))
    if dry_run:
        for line in describe_needs(plan):
            console.print(line)
        _print_estimate(console, schedule, fit_layout(layout))
        return Outcome(Results(store, plan.state, schedule.runs), [], warned)

    with contextlib.closing(WandbView(console, store, wandb_folder(store.out))) as wandb:
        warned += _train(schedule, layout, console, wandb)
        # Again, since a file may have been put there during the training.
        check_study(store, plan.state, study.data, isinstance(study, Audit))
        own = {task: plan.own_metrics(task) for task in plan.tasks}
        results = Results(store, plan.state, schedule.runs, own)
        _resample(results)
        if isinstance(study, Auto) and plan.tasks[0] in OWN_DATA_TASKS:
            _measure_cues(console, plan, results, layout.device)
        if isinstance(study, Audit) and not results.failures():
            _audit(console, plan, results, show_tables, layout.device)
            wandb.finish(results, pictures=[])
        else:
            written = _publish(console, results, show_tables, warned)
            _save_winner(console, plan, results)
            wandb.finish(results, written.pictures)
    return Outcome(results, list(schedule.tracebacks.values()), warned + wandb.warnings)


def report(folder: str, study: str | None, console: Console) -> None:
    """Write a study's files again, and send W&B what it lacks."""
    store = Store(resolve_out(folder))
    results = Results.read(store, study)
    check_report(store, results.state)
    store.out.require_writable("folder, by copying this one")
    written = _publish(console, results, show_tables=True)
    # An unfinished study may be running, and then its own process has the W&B runs open.
    if results.state.finished:
        with contextlib.closing(WandbView(console, store, wandb_folder(store.out))) as wandb:
            wandb.finish(results, written.pictures)
    others = [found for found in store.study_ids() if found != results.state.id]
    if others:
        console.print(f"{'Also':<8}--study {', '.join(others)}")


def _train(schedule: Schedule, layout: Layout, console: Console, wandb: WandbView) -> list[str]:
    """Train what is missing, and return the warnings that were printed meanwhile."""
    plan, store = schedule.plan, schedule.store
    kind = NotebookProgress if in_notebook() and not console.quiet else LiveProgress
    progress = kind(console, schedule.runs, schedule.pace)
    with contextlib.ExitStack() as stack:
        # Training in this process changes these, and the program may go on to use torch.
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        cudnn = torch.backends.cudnn
        stack.callback(setattr, cudnn, "deterministic", cudnn.deterministic)

        def start(fitted: Layout) -> None:
            lines = describe_layout(schedule, fitted)
            console.print("\n".join(lines), end="\n\n")
            progress.warnings += warnings_among(lines)
            check_models(plan, finalists_to_check(plan))
            prepare_data(plan, store, fitted, progress.note_on_data, progress)
            schedule.save()
            schedule.pace.begin(fitted.at_once)
            stack.enter_context(progress)
            stack.enter_context(watching(schedule, progress.update))
            stack.enter_context(watching(schedule, wandb.update))
            stack.callback(schedule.save)

        if schedule.finished:
            mend_data(plan, store, layout, progress.note_on_data)
        train_missing(schedule, layout, start, progress)
    schedule.save()
    return progress.warnings


def _resample(results: Results) -> None:
    lost = None
    for finalist in results.state.arms:
        resampled = results.resampled_runs(finalist)
        for found in results.finished_runs(finalist):
            try:
                if found in resampled and len(resampled) > 1:  # one seed gets no interval
                    results.resampled(found)
                if found.status == "ok" and results.state.max_id_loss is not None:
                    results.store.evaluation(found)  # the choice reads its outputs
            except DamagedError as error:
                results.store.forget(found)
                lost = error
    if lost is not None:
        raise _RunLost(lost) from lost


def _measure_cues(console: Console, plan: Plan, results: Results, device: str | None) -> None:
    (task,), store = plan.tasks, results.store
    choice = results.choice(task)
    if choice is None:
        return
    plain = ranking.best_seed(results, choice.plain)
    chosen = ranking.best_seed(results, choice.winner)
    stored, names = stored_reliance(store, plan.state.id), [plain.spec.id, chosen.spec.id]
    if stored is not None and stored.models == names:
        return
    console.print(f"{'Audit':<8}finding the cues in the data, and what the models make of them")
    with _retraining(results, [plain, chosen]):
        models = [SavedModel.build(model_of(results, plain), store, device)]
        if chosen is not plain:
            models.append(SavedModel.build(model_of(results, chosen), store, device))
    cues = measure_reliance(models[0], models[-1], plan.sources[task].group_names)
    store_reliance(store, plan.state.id, Reliance(models=names, cues=cues))


@contextlib.contextmanager
def _retraining(results: Results, runs: list[Run]) -> Iterator[None]:
    """For the reading of these runs' weights."""
    try:
        yield
    except DamagedError as error:
        for each in runs:
            results.store.forget(each)
        raise _RunLost(error) from error


def _publish(
    console: Console, results: Results, show_tables: bool, warned: Sequence[str] = ()
) -> Written:
    if show_tables:
        print_results(console, results, warned)
    written, out = write_files(results), results.store.out
    console.print(f"\n{'Report':<8}{out}/report.html\n{'Runs':<8}{out}/results.parquet")
    console.print(f"{'More':<8}{written.folder} (Markdown, CSV, LaTeX, figures)")
    return written


def _save_winner(console: Console, plan: Plan, results: Results) -> None:
    best = ranking.winner(results)
    if best is not None and len(results.state.tasks) == 1:
        _save_model(console, plan, results, best)


def _save_model(console: Console, plan: Plan, results: Results, best: Run) -> ModelFiles:
    store, spec = results.store, best.spec
    with _retraining(results, ranking.averaged_runs(results) or [best]):
        model = winning_model(results, best, plan.sources[spec.task].recipe)
    earlier = save_model(store, model)
    by = "the best" if results.state.max_id_loss is None else "chosen by"
    chosen = f"{spec.method}, {model.card.seeds}, {by} {results.objective}"
    console.print(f"{'Model':<8}{store.out}/model ({chosen})")
    if earlier is not None:
        kept = own_folder(store.out, earlier)
        console.print(f"{'':<8}It takes the place of the model of {earlier}, which is in {kept}")
    return model


def _audit(
    console: Console, plan: Plan, results: Results, show_tables: bool, device: str | None
) -> None:
    (found,), out = results.runs.values(), results.store.out
    write_files(results)
    model = SavedModel.build(_save_model(console, plan, results, found), results.store, device)
    source = plan.sources[found.spec.task]
    summary = audit_report.write(results, audit(model, source.group_names), source.train_groups > 0)
    if show_tables:
        print_audit(console, summary.tables, summary.verdict)
    console.print(f"\n{'Audit':<8}{out}/audit.html\n{'Scores':<8}{out}/scores.parquet")
    if show_tables:
        console.print(audit_report.next_text(summary))


def _print_estimate(console: Console, schedule: Schedule, layout: Layout) -> None:
    console.print("\n".join(describe_layout(schedule, layout)))
    missing = schedule.state.most_runs() - schedule.stored
    rounds = math.ceil(missing / layout.at_once)
    seconds = estimate.remaining_seconds(schedule, layout.cpus, layout.device)
    seconds *= rounds / max(missing, 1)
    about = "if every run takes all its steps, at this machine's speed, plus Ray's start-up"
    if math.isnan(seconds):
        time = "unknown until each method has finished a run"
    else:
        time = f"about {text.duration(seconds)}, {about}" if missing else "nothing to train"
    if missing and schedule.plan.study.minutes:
        time = f"about {schedule.plan.study.minutes:g} min, as asked. What it must run: {time}"
    console.print(f"{'Time':<8}{time}")
