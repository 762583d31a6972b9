"""Builds jobs in this process, and says in one line why one failed."""

import socket
from collections.abc import Sequence
from typing import NamedTuple

import torch

from mce.artifacts.base import Artifact, Worker, prepare_process
from mce.engine.resources import Layout
from mce.errors import InputError
from mce.plugins import UserCodeError, users_code
from mce.store.index import RunFiles
from mce.store.layout import Store
from mce.training.devices import usable_gpus


class Failure(NamedTuple):
    """Says why jobs stopped early. A `transient` cause, such as a lost node, may not come again.

    There is a `traceback` if the fault lay in a user's code.
    """

    cause: str
    transient: bool = False
    traceback: str = ""


class Outcome(NamedTuple):
    """Is what jobs return. `files` are their runs' records, so that the driver need read none."""

    failure: Failure | None = None
    files: RunFiles = {}  # noqa: RUF012


WORKER_DIED = Failure("The worker died (out of memory, or its node was lost).", transient=True)


def build_here(
    jobs: Sequence[Artifact], store: Store, layout: Layout, worker: Worker | None = None
) -> Outcome:
    """Build the jobs in turn, until one fails."""
    store, failure = Store(store.out), None
    prepare_process(layout.cpus)
    try:
        require_reserved_gpu(layout)
        for job in jobs:
            with users_code("The run"):
                job.build(store, worker or Worker(layout.device))
    except Exception as error:
        failure = failure_of(error)
    return Outcome(failure, store.run_files)


def require_reserved_gpu(layout: Layout) -> None:
    """Ray only counts GPUs. Without this, a node with a broken driver would train on its CPU."""
    if layout.gpus and not usable_gpus():
        raise InputError(
            f"The run reserved a GPU, but torch {torch.__version__} can use none on "
            f"{socket.gethostname()}. Check that node's driver with nvidia-smi, "
            "or train on CPUs with --gpus-per-worker 0."
        )


def failure_of(error: BaseException) -> Failure:
    if isinstance(error, UserCodeError):
        return Failure(error.cause[:400], error.transient, error.traceback)
    lines = str(error).strip().splitlines() or [""]
    if isinstance(error, InputError):
        return Failure(lines[0])
    # Storage and the network have bad moments. Other errors would only come again.
    transient = isinstance(error, OSError | torch.distributed.DistError)
    return Failure(f"{type(error).__name__}: {lines[0]}"[:400], transient)
