"""What a run needs, and how many runs a cluster can hold. Plain arithmetic, without Ray."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from mce.errors import InputError


class Nodes(NamedTuple):
    """Nodes of one shape that exist, or that the autoscaler may add."""

    cpus: float
    gpus: float
    number: int = 1


@dataclass(frozen=True)
class Layout:
    """`workers` None trains inside the Tune trial. `gpus` None takes one if there are any."""

    workers: int | None = None
    cpus: int = 1
    gpus: float | None = None
    max_concurrent: int | None = None
    retries: int = 3
    # The runs that the cluster can hold at once. `fit` sets it.
    room: int = 1

    def __post_init__(self) -> None:
        for flag, value, least in (
            ("--workers", self.workers, 1),
            ("--cpus-per-worker", self.cpus, 1),
            ("--max-concurrent", self.max_concurrent, 1),
            ("--retries", self.retries, 0),
        ):
            if value is not None and value < least:
                raise InputError(f"{flag} must be at least {least}, not {value}.")
        if self.gpus is not None and not (self.gpus == 0 or 0.001 <= self.gpus <= 1):
            raise InputError(
                f"--gpus-per-worker must be 0, a fraction or 1, not {self.gpus:g}. "
                "For more GPUs in a run, raise --workers."
            )

    @property
    def device(self) -> str | None:
        return "cpu" if self.gpus == 0 else None

    @property
    def at_once(self) -> int:
        return min(self.room, self.max_concurrent or self.room)

    def fit(self, cluster: Sequence[Nodes]) -> "Layout":
        """Settle the GPUs and the runs at a time, or refuse what could never be scheduled."""
        gpus = float(any(nodes.gpus for nodes in cluster)) if self.gpus is None else self.gpus
        room = 0
        for nodes in cluster:
            # A worker cannot take its fraction from two GPUs.
            by_gpu = int(nodes.gpus) * math.floor(1 / gpus + 1e-9) if gpus else math.inf
            room += nodes.number * int(min(nodes.cpus // self.cpus, by_gpu))
        workers = self.workers or 1
        if room < workers:
            cpus, cards = (sum(nodes[i] * nodes.number for nodes in cluster) for i in (0, 1))
            raise InputError(
                f"A run needs {workers} worker(s) with {self.cpus} CPU(s) and {gpus:g} GPU(s) "
                f"each, but the cluster's {cpus:g} CPU(s) and {cards:g} GPU(s) can hold {room}. "
                "Lower --workers, --cpus-per-worker or --gpus-per-worker, or add nodes."
            )
        return replace(self, gpus=gpus, room=room // workers)
