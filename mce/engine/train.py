"""One data-parallel Ray Train job, whose workers take run after run through the same trainer."""

import itertools
import os
import tempfile
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import psutil
import ray
from ray import train
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from mce import plugins
from mce.artifacts.base import Artifact, Worker, prepare_process
from mce.engine.data import RayDataExamples
from mce.engine.feed import Functions
from mce.engine.internals import TRAIN_SWITCHES, session_folder
from mce.engine.jobs import WORKER_DIED, Failure, failure_of, require_reserved_gpu
from mce.engine.resources import Layout
from mce.store.index import RunFiles
from mce.store.layout import Store
from mce.training.examples import Examples


class _RunFailed(Exception):
    """Carries a `Failure` out of a worker. The user's own error might not survive pickling."""


def work_until_failure(
    next_job: Callable[[int, RunFiles], Artifact | None],
    store: Store,
    layout: Layout,
    functions: Functions,
) -> Failure:
    """Each worker calls `next_job` with the number that it has done and the last one's files,
    until that gives None.

    The scheduler decides what is tried again, and a run resumes from its checkpoint in the store.
    So Train retries nothing, and its own storage holds nothing of value.
    """

    def feed(examples: Examples) -> Examples:
        return RayDataExamples(examples, readers=layout.cpus)

    def work() -> None:
        plugins.adopt(functions)
        prepare_process(layout.cpus)
        try:
            files: RunFiles = {}
            for done in itertools.count():
                if (job := next_job(done, files)) is None:
                    return
                own = Store(store.out)
                with plugins.users_code("The run"):
                    job.build(own, Worker(str(get_device()), feed=feed))
                files = own.run_files
        except Exception as error:
            raise _RunFailed(_worker_failure(error)) from error

    gpus = layout.gpus or 0.0
    for name, value in TRAIN_SWITCHES.items():
        os.environ.setdefault(name, value)
    # Among Ray's own files, since this process ends by being killed.
    with tempfile.TemporaryDirectory(prefix="mce-train-", dir=session_folder()) as scratch:
        trainer = TorchTrainer(
            work,
            # NCCL refuses two workers on one GPU, which fractions allow.
            torch_config=_Config(backend="nccl" if gpus == 1 else "gloo", layout=layout),
            scaling_config=train.ScalingConfig(
                num_workers=layout.workers,
                use_gpu=bool(gpus),
                resources_per_worker={"CPU": layout.cpus, "GPU": gpus},
            ),
            run_config=train.RunConfig(
                name=f"mce-{uuid.uuid4().hex[:8]}",
                storage_path=scratch,
                failure_config=train.FailureConfig(max_failures=0, controller_failure_limit=0),
            ),
        )
        try:
            trainer.fit()
        except train.WorkerGroupError as error:
            return _root_cause(list(error.worker_failures.values()))
        except train.ControllerError as error:
            return _failure_to_start(error.controller_failure)
    return WORKER_DIED


def _worker_failure(error: Exception) -> Failure:
    """When a worker dies, the others fail in a collective, or in Ray Data."""
    if isinstance(error, ray.exceptions.RayTaskError):  # a reader's own error, such as a bad file
        return failure_of(_innermost(error))
    if isinstance(error, ray.exceptions.RayError) or "gloo/transport" in str(error):
        return failure_of(error)._replace(transient=True)
    return failure_of(error)


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error, ray.exceptions.RayTaskError):
        error = error.cause
    return error


def _root_cause(errors: list[Exception]) -> Failure:
    """A run's own error comes first, then a worker's death, and last what either did to others."""
    told: list[Failure] = [error.args[0] for error in errors if isinstance(error, _RunFailed)]
    for failure in told:
        if not failure.transient:
            return failure
    return told[0] if told and len(told) == len(errors) else WORKER_DIED


def _failure_to_start(error: Exception) -> Failure:
    cause = _innermost(error)
    if isinstance(cause, _RunFailed):
        failure: Failure = cause.args[0]
        return failure
    return failure_of(cause)._replace(transient=True)


class _Backend(TorchConfig().backend_cls):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: "_Config") -> None:
        worker_group.execute(_prepare_worker, backend_config.layout)
        super().on_start(worker_group, backend_config)


@dataclass
class _Config(TorchConfig):
    """Has each worker prepared before the process group is made."""

    layout: Layout = field(default_factory=Layout)

    @property
    def backend_cls(self) -> type:
        return _Backend


def _prepare_worker(layout: Layout) -> None:
    try:
        require_reserved_gpu(layout)
    except Exception as error:
        raise _RunFailed(failure_of(error)) from error
    # Gloo would bind the address of the host's name, which is 127.0.1.1 on Debian and Ubuntu.
    # The card that Ray uses is one that the other nodes are known to reach.
    address = ray.util.get_node_ip_address()
    for card, addresses in psutil.net_if_addrs().items():
        if any(found.address == address for found in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", card)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={card}")
