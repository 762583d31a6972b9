"""Handing a paused run's checkpoint on to the longer run. Without it, that one starts anew."""

from mce.study.rungs import RUNGS
from mce.study.spec import RunSpec
from mce.study.state import FIRST_SEARCH_SEED
from mce.study.store import Store
from mce.training.resume import CHECKPOINT


def put_aside(store: Store, spec: RunSpec) -> None:
    checkpoint = store.checkpoints(spec.key).read(CHECKPOINT)
    if checkpoint is not None:
        store.paused(spec).write(f"{spec.pause_at}.safetensors", checkpoint)


def take_up(store: Store, spec: RunSpec) -> None:
    """Start from the latest earlier rung, unless the run has a checkpoint of its own."""
    own = store.checkpoints(spec.key)
    if spec.seed != FIRST_SEARCH_SEED or own.exists(CHECKPOINT):
        return
    for share in reversed([share for share in RUNGS if share < (spec.pause_at or 1)]):
        checkpoint = store.paused(spec).read(f"{share}.safetensors")
        if checkpoint is not None:
            own.write(CHECKPOINT, checkpoint)
            return
