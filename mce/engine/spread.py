"""Spreads the parts of a build, such as frozen features, over a cluster with Ray Data."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ray
import ray.data

from mce.artifacts.base import prepare_process
from mce.engine.data import quieten
from mce.engine.jobs import failure_of, require_reserved_gpu
from mce.engine.resources import Layout
from mce.errors import InputError

Make = Callable[[], Callable[[Any], int]]


def spread_over_workers(make: Make, parts: Sequence[Any], layout: Layout) -> Iterator[int]:
    """Each worker takes what one of a run's does, and writes to the store itself."""
    numbers = ray.data.from_items(list(range(len(parts))), override_num_blocks=len(parts))
    quieten(numbers.context)
    most = min(len(parts), layout.at_once * (layout.workers or 1))
    outcomes = numbers.map(
        _Worker,
        fn_constructor_args=(make, parts, layout),
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=most),
        num_cpus=layout.cpus,
        num_gpus=layout.gpus or 0,
    )
    for batch in outcomes.iter_batches(batch_size=None, batch_format="pyarrow"):
        for outcome in batch.to_pylist():
            if outcome["cause"]:
                raise InputError(f"The encoder failed on a worker. {outcome['cause']}")
            yield outcome["rows"]


class _Worker:
    """It returns its errors, since Ray Data would start a failing worker again without end."""

    def __init__(self, make: Make, parts: Sequence[Any], layout: Layout) -> None:
        self.make, self.parts, self.layout = make, parts, layout
        self.function: Callable[[Any], int] | None = None

    def __call__(self, row: dict[str, int]) -> dict[str, object]:
        try:
            if self.function is None:
                prepare_process(self.layout.cpus)
                require_reserved_gpu(self.layout)
                self.function = self.make()
            return {"rows": self.function(self.parts[row["item"]]), "cause": ""}
        except Exception as error:
            return {"rows": 0, "cause": failure_of(error).cause}
