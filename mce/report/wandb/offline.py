"""Runs as local folders, for `wandb sync`."""

import shutil
from pathlib import Path

from mce.report.wandb.messages import Run, Setup, Sweep
from mce.report.wandb.writer import Writer


class Offline:
    """A run's id is its key, and it has one folder. With more to log, a new folder replaces it."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    def has(self, run: Run) -> bool:
        receipt = self._setup.offline_receipts.read(run.key)
        return receipt == run.content.encode() and bool(self._folders(run))

    def start(self, run: Run) -> Writer:
        self._setup.offline_receipts.delete(run.key)
        for outdated in self._folders(run):
            shutil.rmtree(outdated)
        return Writer(self._setup, run, run.key, mode="offline")

    def confirm(self, run: Run, run_id: str) -> None:
        self._setup.offline_receipts.write(run.key, run.content)

    def end_sweep(self, sweep: Sweep) -> None:
        """Only a server can make a sweep."""

    def _folders(self, run: Run) -> list[Path]:
        return list(self._setup.folder.glob(f"wandb/offline-run-*-{run.key}"))
