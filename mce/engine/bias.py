"""A task's bias-only model, as a job on one of a cluster's workers."""

from collections.abc import Callable

import ray
from ray.util.queue import Queue
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from mce.engine import internals
from mce.engine.jobs import WORKER_DIED, require_reserved_gpu
from mce.engine.resources import Layout
from mce.engine.waiting import Waits
from mce.errors import InputError
from mce.study.data import StoredData
from mce.study.prepare import derive
from mce.tasks import get_task


def derive_on_worker(
    data: StoredData, task: str, layout: Layout, log: Callable[[str], None], waits: Waits
) -> None:
    """It takes what one worker of a run takes, and after a lost node resumes on another."""
    gpus = layout.gpus or 0.0
    lines = Queue(actor_options={"num_cpus": 0, "resources": internals.ON_HEAD})
    place = ray.util.placement_group([{"CPU": layout.cpus, "GPU": gpus}])
    job = ray.remote(
        num_cpus=layout.cpus,
        num_gpus=gpus,
        max_retries=layout.retries,
        max_calls=1,  # the process ends with the job, and so frees its memory
        scheduling_strategy=PlacementGroupSchedulingStrategy(place),
    )(_derive)
    try:
        outcome, ended = job.remote(data, task, layout, lines), False
        while not ended:
            ended = bool(ray.wait([outcome], timeout=1)[0])
            for line in lines.get_nowait_batch(lines.size()):
                log(line)
            waits.look(wanted=1)
        ray.get(outcome)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, InputError):
            raise error.cause from None
        raise
    except ray.exceptions.RayError as error:
        raise OSError(f"The bias-only model failed. {WORKER_DIED.cause.rstrip('.')}") from error
    finally:
        ray.util.remove_placement_group(place)
        lines.shutdown(force=True)


def _derive(data: StoredData, task: str, layout: Layout, lines: Queue) -> None:
    require_reserved_gpu(layout)
    data.require()
    derive(data, get_task(task), layout.device, layout.cpus, lines.put)
