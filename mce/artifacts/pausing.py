"""Hands a paused run's checkpoint on to the longer run. Without it, that one starts anew."""

from mce.spec import RunSpec
from mce.store.layout import Store
from mce.store.state import FIRST_SEARCH_SEED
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
    names = store.paused(spec).names()
    shares = [float(name.removesuffix(".safetensors")) for name in names]
    if earlier := [share for share in shares if share < (spec.pause_at or 1)]:
        own.write(CHECKPOINT, store.paused(spec).read(f"{max(earlier)}.safetensors") or b"")
