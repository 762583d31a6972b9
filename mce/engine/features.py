"""Frozen features on a cluster: Ray Data hands the parts to as many workers as it can hold."""

from collections.abc import Iterator, Sequence

import ray
import ray.data

from mce.engine.data import quieten
from mce.engine.jobs import failure_of, require_reserved_gpu
from mce.engine.resources import Layout
from mce.errors import InputError
from mce.study.encoding import Encoding, PartEncoder
from mce.study.features import Part
from mce.study.run import prepare_process


def encode_on_workers(encoding: Encoding, parts: Sequence[Part], layout: Layout) -> Iterator[int]:
    """Each worker takes what one of a run's does, and writes to the store itself."""
    numbers = ray.data.from_items(list(range(len(parts))), override_num_blocks=len(parts))
    quieten(numbers.context)
    most = min(len(parts), layout.at_once * (layout.workers or 1))
    outcomes = numbers.map(
        _Worker,
        fn_constructor_args=(encoding, parts, layout),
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

    def __init__(self, encoding: Encoding, parts: Sequence[Part], layout: Layout) -> None:
        self.encoding, self.parts, self.layout = encoding, parts, layout
        self.encoder: PartEncoder | None = None

    def __call__(self, row: dict[str, int]) -> dict[str, object]:
        try:
            if self.encoder is None:
                prepare_process(self.layout.cpus)
                require_reserved_gpu(self.layout)
                self.encoder = PartEncoder(self.encoding, self.layout.device)
            return {"rows": self.encoder(self.parts[row["item"]]), "cause": ""}
        except Exception as error:
            return {"rows": 0, "cause": failure_of(error).cause}
