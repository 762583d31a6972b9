"""A setting's seeds as one data-parallel Ray Train job around the same trainer."""

import os
import tempfile
import uuid
from collections.abc import Sequence

from ray import train
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from mce.engine.data import RayDataExamples
from mce.engine.jobs import describe
from mce.engine.resources import Layout
from mce.study.run import execute, prepare_process
from mce.study.schedule import Job
from mce.study.store import Store

# Each try waits a minute for room, so this is how many minutes a lost node has to be replaced.
START_ATTEMPTS = 30


def run_on_workers(jobs: Sequence[Job], store: Store, layout: Layout) -> str | None:
    """The cause of the failure, or None.

    After a fault, Train starts the function again. It skips the seeds that are stored and resumes
    the next from its checkpoint in the store, so Train's own storage holds nothing of value.
    """

    def work() -> None:
        prepare_process(layout.cpus)
        for job in jobs:
            execute(
                job.spec,
                job.tested,
                store,
                str(get_device()),
                feed=lambda examples: RayDataExamples(examples, readers=layout.cpus),
            )

    gpus = layout.gpus or 0.0
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")
    with tempfile.TemporaryDirectory(prefix="mce-train-") as scratch:
        trainer = TorchTrainer(
            work,
            # NCCL refuses two workers on one GPU, which fractions allow.
            torch_config=TorchConfig(backend="nccl" if gpus == 1 else "gloo"),
            scaling_config=train.ScalingConfig(
                num_workers=layout.workers,
                use_gpu=bool(gpus),
                resources_per_worker={"CPU": layout.cpus, "GPU": gpus},
            ),
            run_config=train.RunConfig(
                name=f"{jobs[0].spec.key}-{uuid.uuid4().hex[:8]}",
                storage_path=scratch,
                failure_config=train.FailureConfig(
                    max_failures=layout.retries, controller_failure_limit=START_ATTEMPTS
                ),
            ),
        )
        try:
            trainer.fit()
        except train.TrainingFailedError as error:
            return describe(_first_cause(error))
    return None


def _first_cause(error: BaseException) -> BaseException:
    failures = list(getattr(error, "worker_failures", {}).values())
    return getattr(failures[0], "_base_exc", failures[0]) if failures else error
