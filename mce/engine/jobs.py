"""Running jobs in this process, and saying in one line why one failed."""

from collections.abc import Sequence

from mce.engine.resources import Layout
from mce.errors import InputError
from mce.study.run import execute, prepare_process
from mce.study.schedule import Job
from mce.study.store import Store


def run_here(jobs: Sequence[Job], store: Store, layout: Layout) -> str | None:
    """The cause of the failure, or None."""
    prepare_process(layout.cpus)
    try:
        for job in jobs:
            execute(job.spec, job.tested, store, layout.device)
    except Exception as error:
        return describe(error)
    return None


def describe(error: BaseException) -> str:
    lines = str(error).strip().splitlines() or [""]
    return (
        lines[0] if isinstance(error, InputError) else f"{type(error).__name__}: {lines[0]}"[:400]
    )
