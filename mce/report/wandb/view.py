"""W&B as a view of the store: the study goes on whatever becomes of it."""

import contextlib
import math
import os
import shlex
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console

from mce.analysis.results import Results
from mce.report import text
from mce.report.figure import Picture
from mce.report.wandb import describe
from mce.report.wandb.messages import Event, Item, Run, Setup, Sweep, is_final
from mce.report.wandb.process import SenderProcess
from mce.spec import digest
from mce.store.layout import Store

SECONDS_TO_LOAD_CLIENT = 60
SECONDS_BEFORE_RETRY = 60
SECONDS_BEFORE_NOTICE = 10


class WandbView:
    """`update` never waits, `finish` waits while runs keep arriving, and `close` only briefly."""

    def __init__(self, console: Console, store: Store, folder: Path) -> None:
        self.console, self.store, self.folder = console, store, folder
        self._state = threading.Condition()  # guards all that follows
        self._active = os.environ.get("WANDB_MODE") != "disabled"
        self._sender: SenderProcess | None = None
        self._known: dict[str, str] = {}  # by key, the content that the sender was given last
        self._unsent: dict[str, Item] = {}  # the final items that have not arrived
        self._failed: set[str] = set()  # those of them that the sender has given up
        self._retry_at = 0.0
        self._patience: float | None = None
        self._cause = ""  # of the last failure
        self._group_address = ""
        self._sweep_addresses: dict[str, str] = {}
        self._offline = self._warned = self._finishing = self._ended = False
        self._remedy = "the same command"
        self.warnings: list[str] = []

    def update(self, results: Results) -> None:
        if not self._active:
            return
        # Storage trouble may pass, and is for the study itself to report.
        with self._harmless(), contextlib.suppress(OSError):
            runs = list(describe.changed_runs(results, self._known, final=False))  # may be slow
            with self._state:
                if self._finishing:
                    return
                self._send(results, runs)
                if time.monotonic() > self._retry_at:
                    self._send(results, self._failed_runs())

    def finish(self, results: Results, pictures: Sequence[Picture]) -> None:
        """Send what is left, and say where it is."""
        out = shlex.quote(str(self.store.out))
        with self._harmless(), self._state:
            self._finishing, self._remedy = True, f"mce report {out} --study {results.state.id}"
            if self._active:
                runs = list(describe.changed_runs(results, self._known))
                if len(results.runs) > 1:
                    runs.append(describe.summary_run(results, pictures))
                sweeps = describe.sweeps(results)  # last, because a new run opens its sweep
                self._send(results, [*self._failed_runs(), *runs, *sweeps])
                if self._wait() and self._failed:
                    self._send(results, [*self._failed_runs(), *sweeps])
                    self._wait()
                self._print_addresses(results)
        self.close()

    def close(self) -> None:
        """End the sender, and say what it did not send."""
        with self._state:
            sender, self._sender, self._active = self._sender, None, False
        if sender is None:
            return
        try:
            sender.stop()
        finally:
            self._print_unsent()

    @contextlib.contextmanager
    def _harmless(self) -> Iterator[None]:
        """No fault here may cost the study its report or its exit status."""
        try:
            yield
        except Exception as error:
            self._active = False
            self._warn(f"W&B failed ({error!r}). Results are not affected.")

    def _send(self, results: Results, items: Sequence[Item]) -> None:
        if not self._active:
            return
        if self._sender is None:
            self._sender = SenderProcess(self._on_event)
            self._sender.send(self._setup(results))
        for item in items:
            if isinstance(item, Run):
                self._known[item.key] = item.content
            if is_final(item):
                self._unsent[item.key] = item
                self._failed.discard(item.key)
        self._sender.send(items)

    def _failed_runs(self) -> list[Item]:
        failed = [item for key, item in self._unsent.items() if key in self._failed]
        return [item for item in failed if isinstance(item, Run)]

    def _setup(self, results: Results) -> Setup:
        project, notes = os.environ.get("WANDB_PROJECT") or "mce", self.store.root / "wandb"
        receipts = notes / digest(["offline", project, os.environ.get("WANDB_ENTITY")])
        return Setup(project, results.state.id, self.folder, receipts, notes / "sweeps")

    def _wait(self) -> bool:
        """Whether the sender has answered for every item. Only a run that arrives buys time."""
        self._state.wait_for(lambda: self._patience or self._ended, SECONDS_TO_LOAD_CLIENT)
        if self._patience is None:
            self._cause = self._cause or "its client did not start"
            return False
        patience, started = self._patience, time.monotonic()
        deadline, notice_at, left = started, started + SECONDS_BEFORE_NOTICE, math.inf
        while self._unsent.keys() - self._failed and not self._ended:
            if len(self._unsent) < left:
                deadline, left = time.monotonic() + patience, len(self._unsent)
            if time.monotonic() > deadline:
                self._cause = self._cause or f"nothing arrived for {patience:g} s"
                return False
            if time.monotonic() > notice_at:
                notice_at = math.inf
                self._print("W&B", f"sending {self._count_unsent()}; Ctrl-C leaves that for later")
            self._state.wait(0.5)
        return not self._ended

    def _on_event(self, event: Event) -> None:
        with self._state:
            self._state.notify_all()
            if event.kind == "ready":
                self._patience = float(event.text)
            elif event.kind == "offline":
                self._offline = True
            elif event.kind == "group":
                self._group_address = event.text
            elif event.kind == "sweep":
                if self._sweep_addresses.get(event.key) != event.text and not self._finishing:
                    self._print("Sweep", event.text)
                self._sweep_addresses[event.key] = event.text
            elif event.kind == "sent":
                self._unsent.pop(event.key, None)
                self._cause = self._cause if self._failed else ""
            elif event.kind == "stopped":
                self._ended, self._cause = True, "its process was stopped"
            elif self._active and not self._ended:  # `close` breaks off what is under way
                self._on_failure(event)

    def _on_failure(self, event: Event) -> None:
        if not self._warned and not self._finishing:
            self._warned = True
            self._warn(f"W&B failed ({event.text}). The study goes on, and loses nothing.")
        self._cause, self._retry_at = event.text, time.monotonic() + SECONDS_BEFORE_RETRY
        if event.key:
            self._failed.add(event.key)
        if event.kind == "ended":
            self._ended = True

    def _print_addresses(self, results: Results) -> None:
        if self._offline:
            runs = shlex.quote(str(self.folder / "wandb"))
            self._print("W&B", f"logged offline; upload with: wandb sync {runs}/offline-run-*")
            if results.state.searches:
                self._print("", f"or, to get a Sweep: wandb login, then {self._remedy}")
        elif self._group_address:
            self._print("W&B", self._group_address)
            for address in self._sweep_addresses.values():
                self._print("Sweep", address)

    def _print_unsent(self) -> None:
        with self._state:
            if self._unsent:
                why = f"W&B failed ({self._cause})" if self._cause else "W&B was interrupted"
                self._warn(
                    f"{why}. Not sent: {self._count_unsent()}. Results are not affected. "
                    f"To send the rest, run {self._remedy}"
                )

    def _count_unsent(self) -> str:
        sweeps = sum(isinstance(item, Sweep) for item in self._unsent.values())
        counts = {"run": len(self._unsent) - sweeps, "sweep": sweeps}
        return " and ".join(text.count(number, noun) for noun, number in counts.items() if number)

    def _print(self, label: str, line: str) -> None:
        self.console.print(f"{label:<8}{line}")

    def _warn(self, warning: str) -> None:
        self.warnings.append(warning)
        self.console.print(f"Warning: {warning}", style="yellow")
