"""Running jobs in this process, and saying in one line why one failed."""

import socket
from collections.abc import Sequence

import torch

from mce.engine.resources import Layout
from mce.errors import InputError
from mce.plugins import UserCodeError, users_code
from mce.study.run import execute, prepare_process
from mce.study.schedule import Failure
from mce.study.store import Store
from mce.study.waiting import Job
from mce.training.devices import usable_gpus

WORKER_DIED = Failure("The worker died (out of memory, or its node was lost).", passing=True)


def run_here(jobs: Sequence[Job], store: Store, layout: Layout) -> Failure | None:
    """Run the jobs in turn, until one fails."""
    prepare_process(layout.cpus)
    try:
        require_reserved_gpu(layout)
        for job in jobs:
            with users_code("The run"):
                execute(job.spec, job.tested, store, layout.device)
    except Exception as error:
        return failure_of(error)
    return None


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
        return Failure(error.cause[:400], error.passing, error.traceback)
    lines = str(error).strip().splitlines() or [""]
    if isinstance(error, InputError):
        return Failure(lines[0])
    # Storage and the network have bad moments. Other errors would only come again.
    passing = isinstance(error, OSError | torch.distributed.DistError)
    return Failure(f"{type(error).__name__}: {lines[0]}"[:400], passing)
