"""A study in Weights & Biases: a group, with one run for each setting and one summary run."""

import netrc
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlparse

from mce.report import tables, words
from mce.report.curves import average_curves
from mce.report.figure import Picture
from mce.study.results import Results, by_split
from mce.study.spec import digest, training_key
from mce.study.state import Arm, Trial
from mce.study.store import Store

# The driver's own machine says nothing about the runs, and the monitor probes cloud metadata.
SWITCHES = {
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_X_DISABLE_STATS": "true",
    "WANDB_X_DISABLE_META": "true",
    "WANDB_X_DISABLE_MACHINE_INFO": "true",
    "WANDB_SILENT": "true",
}


def choose_mode() -> Literal["online", "offline", "disabled"]:
    """Online with a key and offline without, so never a prompt. `WANDB_MODE` may turn it off."""
    asked = os.environ.get("WANDB_MODE", "")
    if asked in ("offline", "dryrun", "disabled"):
        return "disabled" if asked == "disabled" else "offline"
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return "online"
    host = urlparse(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    try:
        return "online" if host in netrc.netrc(os.environ.get("NETRC")).hosts else "offline"
    except (OSError, netrc.NetrcParseError):
        return "offline"


class WandbView:
    """Run ids follow from the study and the setting, and the store notes what each was sent.

    So a resumed study skips what is complete, and rewrites the rest under the same id.
    """

    def __init__(self, store: Store, folder: Path) -> None:
        self.store, self.folder, self.mode = store, folder, choose_mode()
        self.project = os.environ.get("WANDB_PROJECT") or "mce"
        self.url: str | None = None
        self._open: dict[str, Any] = {}
        self._live_step: dict[str, float] = {}
        self._sent: dict[str, str] = {}
        for name, value in SWITCHES.items():
            os.environ.setdefault(name, value)

    def update(self, results: Results) -> None:
        for task, setting in results.settings():
            run_id = digest([results.state.id, setting.runs[0]])
            finished = results.finished_runs(setting)
            live = [
                results.live[k].curve for k in map(training_key, setting.runs) if k in results.live
            ]
            done = len(finished) == len(setting.runs) and getattr(setting, "state", "") != "running"
            content = digest([[run.spec.key, run.status] for run in finished])
            if not (done or any(live)) or (done and self._was_sent(run_id, content)):
                continue
            if run_id not in self._open:
                phase = results.phases[setting.runs[0]]
                config = {"task": task, "method": setting.method, **setting.settings}
                name = f"{words.name(setting, marked=False)} ({task}, {phase})"
                self._start(run_id, results.state.id, phase, name, config)
            run = self._open[run_id]
            curves = [found.curve for found in finished if found.status == "ok"]
            if done:
                _log_setting(run, results, setting)
                self._finish(run_id, content)
                continue
            # Live points cannot be revised, so each goes out when the seeds in training reach it.
            reached = min((curve[-1]["step"] for curve in live if curve), default=0)
            for point in average_curves([*curves, *live]):
                if self._live_step.get(run_id, 0) < point["step"] <= reached:
                    run.log({f"live/{name}": value for name, value in point.items()})
                    self._live_step[run_id] = point["step"]

    def summarise(self, results: Results, pictures: Sequence[Picture]) -> None:
        import wandb

        run_id, verdict = digest([results.state.id, "summary"]), " ".join(words.verdicts(results))
        content = digest([verdict, sorted(results.runs), len(results.failures())])
        if results.state.kind == "run" or self._was_sent(run_id, content):
            return
        run = self._start(run_id, results.state.id, "summary", "summary", {})
        shown: dict[str, Any] = {
            table.title: wandb.Table(columns=table.header, data=table.rows)
            for table in tables.main_tables(results)
        }
        with tempfile.TemporaryDirectory() as scratch:
            for picture in pictures:
                (path := Path(scratch, f"{picture.name}.png")).write_bytes(picture.png)
                shown[f"figures/{picture.name}"] = wandb.Image(str(path), caption=picture.caption)
            run.log(shown)
        run.summary["verdict"] = run.notes = verdict
        self._finish(run_id, content)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].finish(exit_code=1)

    def _start(self, run_id: str, group: str, job: str, name: str, config: dict[str, Any]) -> Any:
        import wandb

        self.folder.mkdir(parents=True, exist_ok=True)
        for outdated in self._offline_folders(run_id):
            shutil.rmtree(outdated)
        run = self._open[run_id] = wandb.init(
            id=run_id,
            project=self.project,
            group=group,
            job_type=job,
            name=name,
            config=config,
            dir=self.folder,
            mode=self.mode,
            resume="allow" if self.mode == "online" else None,
            reinit="create_new",
            settings=wandb.Settings(
                console="off", init_timeout=30, disable_git=True, x_save_requirements=False
            ),
        )
        for series in ("live", "curve"):
            run.define_metric(f"{series}/*", step_metric=f"{series}/step", summary="none")
        if self.mode == "online":
            self._live_step[run_id] = run.summary.get("live/step", 0)
            self.url = f"{run.project_url}/groups/{group}"
        return run

    def _finish(self, run_id: str, content: str) -> None:
        self._open.pop(run_id).finish()
        self._sent[run_id] = content
        self.store.root.write(self._receipt(run_id), content)

    def _was_sent(self, run_id: str, content: str) -> bool:
        if run_id not in self._sent:
            there = self.mode == "online" or self._offline_folders(run_id)
            receipt = self.store.root.read(self._receipt(run_id)) if there else None
            self._sent[run_id] = (receipt or b"").decode()
        return self._sent[run_id] == content

    def _receipt(self, run_id: str) -> str:
        place = [self.mode, self.project, os.environ.get("WANDB_ENTITY")]
        return f"wandb/{digest(place)}/{run_id}"

    def _offline_folders(self, run_id: str) -> list[Path]:
        found = self.folder.glob(f"wandb/offline-run-*-{run_id}")
        return list(found) if self.mode == "offline" else []


def _log_setting(run: Any, results: Results, setting: Trial | Arm) -> None:
    import wandb

    finished = results.finished_runs(setting)
    for point in average_curves(found.curve for found in finished if found.status == "ok"):
        run.log({f"curve/{name}": value for name, value in point.items()})
    names = sorted({(s, m) for found in finished for s, ms in by_split(found).items() for m in ms})
    rows = [
        [found.spec.seed, found.status, found.cause]
        + [by_split(found).get(split, {}).get(metric) for split, metric in names]
        for found in finished
    ]
    columns = ["seed", "status", "cause", *map("/".join, names)]
    failed = len(results.failures(setting))
    summary: dict[str, Any] = {"seeds": len(finished) - failed, "failed_seeds": failed}
    for split, metric in names:
        if (value := results.estimate(setting, split, metric)) is not None:
            summary[f"{split}/{metric}"] = value.mean
            if value.std is not None:
                summary[f"{split}/{metric}_std"] = value.std
                summary[f"{split}/{metric}_ci95"] = value.half_width
    run.log({**summary, "per_seed": wandb.Table(columns=columns, data=rows)})
