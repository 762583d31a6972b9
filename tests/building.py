"""Building a plan's artifacts a step at a time, as the local executor does."""

from mce.engine.jobs import build_here
from mce.engine.local import build_on_driver
from mce.engine.resources import Layout
from mce.engine.scheduler import Scheduler


def prepare_data(plan, store, layout=None, log=print):
    """Build all but the runs, and return the scheduler, in which those wait."""
    layout, scheduler = layout or Layout(), Scheduler(plan, store)
    build_on_driver(scheduler, layout, log)
    while any(artifact.key in scheduler.waiting for artifact in plan.artifacts):
        jobs = scheduler.take()
        scheduler.finish(jobs, build_here(jobs, store, Layout(gpus=0)))
    return scheduler
