"""Results and live progress on the terminal, or as plain lines when there is none."""

import time
from collections.abc import Callable, Collection, Iterable
from types import TracebackType
from typing import Self

from rich import box, progress
from rich import table as rich_table
from rich.console import Console

from mce.analysis.results import Results
from mce.engine.observer import Observer
from mce.engine.pace import Pace
from mce.engine.resources import Layout
from mce.report import sections, tables, text
from mce.report.table import Table
from mce.report.warnings import warning_texts, warnings_among
from mce.spec import training_key
from mce.store.records import Run
from mce.store.state import StudyState

SECONDS_BETWEEN_HEARTBEATS = 60


def make_console() -> Console:
    """Users' text is never read as markup, and a log file's lines are not wrapped."""
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 200
    return console


def print_results(console: Console, results: Results, printed: Collection[str] = ()) -> None:
    """Print the tables, the warnings that have not been `printed` before, and the verdict."""
    brief = sections.collect(results, lambda section: section.brief)
    _print_tables(
        console, [*brief, *tables.failure_tables(results), *sections.main_tables(results)]
    )
    _print_tables(console, sections.summary_tables(results))
    console.print()
    for warning in warning_texts(results):
        if warning not in printed:
            _print_prose(console, f"Warning: {warning}", "yellow")
    for sentence in sections.verdicts(results):
        _print_prose(console, sentence, "bold")


def print_audit(console: Console, shown: Iterable[Table], finding: str) -> None:
    _print_tables(console, shown)
    _print_prose(console, f"\n{finding}", "bold")


def _print_prose(console: Console, prose: str, style: str = "") -> None:
    console.print(prose, style=style, soft_wrap=not console.is_terminal)


def _print_tables(console: Console, shown: Iterable[Table]) -> None:
    """If a table is too wide, its widest column after the first is listed below it instead."""
    for table in shown:
        widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
        columns, below = list(range(len(widths))), None
        if sum(widths) + 2 * len(widths) - 2 > console.width:
            below = columns.pop(max(columns[1:], key=widths.__getitem__))
        grid = rich_table.Table(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
        )
        for column in columns:
            is_text = column < table.labels or any(row[column][:1].isalpha() for row in table.rows)
            grid.add_column(
                table.header[column], justify="left" if is_text else "right", overflow="fold"
            )
        for row in table.rows:
            grid.add_row(*(row[column] for column in columns))
        console.print(f"\n{table.title}", style="bold")
        console.print(grid, soft_wrap=False)
        if below is not None:
            console.print(f"{table.header[below]}:")
            for row in table.rows:
                if row[below]:
                    _print_prose(console, f"  {row[0]}: {row[below]}")
        for note in table.notes:
            _print_prose(console, note, "dim")


class LiveProgress(Observer):
    """A line for each run as it ends, above a bar on a terminal."""

    def __init__(self, console: Console, already_stored: Iterable[str], pace: Pace) -> None:
        self.console, self.pace, self.last_line = console, pace, time.monotonic()
        self.seen = set(map(training_key, already_stored))
        self.waiting_because: str | None = None
        self.warnings: list[str] = []
        self.on_starting: Callable[[Layout], None] = lambda layout: None
        self.on_training: Callable[[], None] = lambda: None
        self.bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(bar_width=24),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not console.is_terminal,
        )
        self.dataset = self.bar.add_task("starting", total=None)

    def __enter__(self) -> Self:
        if self.console.is_terminal:
            self.bar.start()
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        if self.console.is_terminal:
            self.bar.stop()

    def starting(self, layout: Layout) -> None:
        self.on_starting(layout)

    def training(self) -> None:
        self.on_training()

    def note(self, text: str) -> None:
        self.console.print(f"{'Data':<8}{text}")
        self.warnings += warnings_among([text])

    def warn(self, text: str) -> None:
        self.warnings.append(text)
        _print_prose(self.console, f"Warning: {text}", "yellow")

    def waiting(self, reason: str | None) -> None:
        if reason is not None and reason != self.waiting_because:
            _print_prose(self.console, f"{'Waiting':<8}{reason}", "yellow")
        self.waiting_because = reason

    def update(self, results: Results) -> None:
        total, left = results.state.most_runs, self._time_left(results.state)
        for dataset, setting in results.settings():
            for key in setting.runs:
                if key in results.runs and training_key(key) not in self.seen:
                    self.seen.add(training_key(key))
                    run = results.runs[key]
                    outcome = _outcome(run, results.state)
                    label = text.name(setting, marked=False)
                    label = f"{dataset} {label}" if len(results.state.datasets) > 1 else label
                    parts = (label, f"seed {run.spec.seed}", text.pause(setting), outcome, left)
                    self._line("  ".join([results.phases[key], *filter(None, parts)]), total)
        steps = ", ".join(str(live.step) for live in list(results.live.values())[:4])
        doing = f"{len(results.live)} training, at step {steps}" if steps else "starting runs"
        if self.waiting_because is not None:
            doing = f"{doing}; more wait for nodes" if steps else "waiting for nodes"
        self.show_status(f"{doing}; {left}" if left else doing, total)

    def _time_left(self, state: StudyState) -> str:
        seconds = self.pace.seconds_left()
        if seconds is None or state.finished:
            return ""
        budgets = [60 * s.minutes for s in state.searches if s.minutes and len(s.trials) < s.budget]
        seconds = max([seconds, *(budget - self.pace.seconds_taken for budget in budgets)])
        return f"about {text.duration(seconds)} left"

    def show_status(self, doing: str, total: int) -> None:
        self.bar.update(self.dataset, completed=len(self.seen), total=total, description=doing)
        quiet = time.monotonic() - self.last_line > SECONDS_BETWEEN_HEARTBEATS
        if quiet and not self.console.is_terminal:
            self._line(doing, total)

    def _line(self, line: str, total: int) -> None:
        self.last_line = time.monotonic()
        self.console.print(f"[{len(self.seen):>{len(str(total))}}/{total}] {line}")


def _outcome(run: Run, state: StudyState) -> str:
    if run.status != "ok":
        return f"FAILED: {run.cause}"
    metric, split = state.objective.metric, state.objective.split
    value = run.metrics[split].get(metric.name)
    score = text.MISSING if value is None else text.number(metric, value)
    name = text.split_name(state, state.dataset_of(run.spec), split)
    return f"{name} {metric.title} {score}  ({text.duration(run.seconds)})"
