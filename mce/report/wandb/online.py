"""A study's runs and sweeps on a W&B server. What the server has is asked of it."""

import contextlib
import secrets
import time
import uuid
from collections.abc import Callable
from urllib.parse import quote

import wandb
from wandb.apis.public import Run as RemoteRun

from mce.report.wandb.messages import Event, Run, Setup, Sweep
from mce.report.wandb.writer import Writer, shows

SECONDS_FOR_A_QUESTION = 20
# A server may show a finished run a little after it has taken it.
PAUSES_BEFORE_ASKING_AGAIN = (1, 2, 4, 8)


class Online:
    """Making one checks the login and lists the study's runs.

    W&B never takes the id of a deleted run again. So a run is found by the key at the start of
    its id, and a new one gets the id KEY-RANDOM.
    """

    def __init__(self, setup: Setup, emit: Callable[[Event], None]) -> None:
        self._setup, self._emit = setup, emit
        self._api = wandb.Api(timeout=SECONDS_FOR_A_QUESTION)
        self._entity = self._api.settings["entity"] or self._api.default_entity
        if not self._entity:
            raise wandb.Error("the account has no default entity, so set WANDB_ENTITY")
        self._path = f"{self._entity}/{setup.project}"
        self._address = f"{wandb.setup().settings.app_url}/{quote(self._path)}"
        self._listed = {remote.id.partition("-")[0]: remote for remote in self._list_runs()}
        self._ids = {key: remote.id for key, remote in self._listed.items()}
        self._sweeps: dict[str, tuple[str, str]] = {}  # by key, its id and state
        emit(Event("group", f"{self._address}/groups/{quote(setup.group)}"))

    def has(self, run: Run) -> bool:
        return run.key in self._listed and _is_whole(self._listed[run.key], run)

    def start(self, run: Run) -> Writer:
        sweep_id = None if run.sweep is None else self._sweep_to_join(run.sweep)
        run_id = self._ids.setdefault(run.key, f"{run.key}-{secrets.token_hex(3)}")
        options = {"entity": self._entity, "sweep_id": sweep_id, "resume": "allow"}
        return Writer(self._setup, run, run_id, mode="online", **options)

    def confirm(self, run: Run, run_id: str) -> None:
        """The client's `finish` also returns when the server has refused the run's data."""
        remote = self._api.run(f"{self._path}/{run_id}")
        for pause in PAUSES_BEFORE_ASKING_AGAIN:
            if _is_whole(remote, run):
                return
            time.sleep(pause)
            remote.load(force=True)
        if not _is_whole(remote, run):
            raise wandb.Error(f"the server did not keep all of the run {run.name}")

    def end_sweep(self, sweep: Sweep) -> None:
        if not self._find_sweep(sweep):
            self._create_sweep(sweep)
        if self._sweeps[sweep.key][1] in ("PENDING", "RUNNING", "PAUSED"):
            self._change_state(sweep, "--stop", "FINISHED")

    def _list_runs(self) -> list[RemoteRun]:
        try:
            return list(self._api.runs(self._path, {"group": self._setup.group}, lazy=False))
        except ValueError as error:
            if "Could not find project" not in str(error):
                raise
            return []

    def _sweep_to_join(self, sweep: Sweep) -> str | None:
        """If the server refuses to make it, the run goes without, and `end_sweep` says why."""
        if not self._find_sweep(sweep):
            with contextlib.suppress(wandb.Error):
                self._create_sweep(sweep)
        if sweep.key not in self._sweeps:
            return None
        sweep_id, state = self._sweeps[sweep.key]
        if state != "RUNNING":
            with contextlib.suppress(wandb.Error):  # the server may take the run all the same
                self._change_state(sweep, "--resume", "RUNNING")
        return sweep_id

    def _find_sweep(self, sweep: Sweep) -> bool:
        """The store names it. If another copy of the study made it, its runs do."""
        if sweep.key in self._sweeps:
            return True
        noted = self._setup.sweep_ids.read(self._note_name(sweep)) or b""
        joined = [self._listed[key].sweep_name for key in sweep.members if key in self._listed]
        for sweep_id in dict.fromkeys(filter(None, [noted.decode(), *joined])):
            try:
                state = self._api.sweep(f"{self._path}/{sweep_id}").state
            except wandb.Error as error:
                if "Could not find sweep" not in str(error):
                    raise
            else:
                self._remember(sweep, sweep_id, state)
                return True
        return False

    def _create_sweep(self, sweep: Sweep) -> None:
        """It takes in the runs that came before it, such as those from `wandb sync`."""
        earlier = [self._ids[key] for key in sweep.members if key in self._ids]
        sweep_id = wandb.sweep(sweep.config, self._entity, self._setup.project, prior_runs=earlier)
        self._setup.sweep_ids.write(self._note_name(sweep), sweep_id)
        self._remember(sweep, sweep_id, "PENDING")

    def _change_state(self, sweep: Sweep, flag: str, state: str) -> None:
        """The client offers this only as the command `wandb sweep`."""
        from wandb.cli import cli

        sweep_id, _ = self._sweeps[sweep.key]
        try:
            cli.sweep.main([flag, f"{self._path}/{sweep_id}"], standalone_mode=False)
        except cli.ClickWandbException as error:
            raise wandb.Error(str(error.message)) from error
        self._sweeps[sweep.key] = (sweep_id, state)

    def _remember(self, sweep: Sweep, sweep_id: str, state: str) -> None:
        self._sweeps[sweep.key] = (sweep_id, state)
        self._emit(Event("sweep", f"{self._address}/sweeps/{sweep_id}", sweep.key))

    def _note_name(self, sweep: Sweep) -> str:
        """One for each server, entity and project."""
        return uuid.uuid5(uuid.NAMESPACE_URL, f"{self._address}/{sweep.key}").hex


def _is_whole(remote: RemoteRun, run: Run) -> bool:
    if run.outcome is None:
        return False
    return remote.state == "finished" and shows(remote.summary_metrics, run.outcome)
