"""One open W&B run, online or offline, and what is logged to it."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import wandb

from mce.report.curves import Curve
from mce.report.wandb.messages import Outcome, Run, Setup

SECONDS_TO_START = 30


def shows(summary: Mapping[str, object], outcome: Outcome) -> bool:
    return all(summary.get(name) == value for name, value in outcome.identity.items())


class Writer:
    """`options` are more of W&B's settings."""

    def __init__(self, setup: Setup, run: Run, run_id: str, **options: str | None) -> None:
        setup.folder.mkdir(parents=True, exist_ok=True)
        self.id = run_id
        self._run = wandb.init(
            id=run_id,
            project=setup.project,
            group=setup.group,
            job_type=run.job_type,
            name=run.name,
            notes=run.notes,
            config=run.config,
            dir=setup.folder,
            reinit="create_new",
            settings=wandb.Settings(
                console="off",
                disable_git=True,
                save_code=False,
                x_save_requirements=False,
                init_timeout=SECONDS_TO_START,
                stop_fn=lambda: None,  # W&B's stop button would interrupt the sender
                **options,
            ),
        )
        # A resumed run learns from its summary how far the live curve has come.
        self._run.define_metric("live/step")
        for series in ("live", "curve"):
            self._run.define_metric(f"{series}/*", step_metric=f"{series}/step", summary="none")
        self._live_step = self._run.summary.get("live/step", -1)

    def log_live(self, curve: Curve) -> None:
        """Log the points that the run lacks."""
        for point in curve:
            if point["step"] > self._live_step:
                self._log_point("live", point)
                self._live_step = point["step"]

    def finish(self, outcome: Outcome) -> None:
        with self._run:
            if not shows(self._run.summary, outcome):  # or an earlier attempt sent the curve
                for point in outcome.curve:
                    self._log_point("curve", point)
            row = {**outcome.identity, **outcome.summary}
            for name, (header, rows) in outcome.tables.items():
                row[name] = wandb.Table(columns=header, data=rows)
            with tempfile.TemporaryDirectory() as scratch:
                for number, (name, (png, caption)) in enumerate(outcome.images.items()):
                    path = Path(scratch, f"{number}.png")
                    path.write_bytes(png)
                    row[name] = wandb.Image(str(path), caption=caption)
                self._run.log(row)

    def _log_point(self, series: str, point: dict[str, float]) -> None:
        self._run.log({f"{series}/{name}": value for name, value in point.items()})
