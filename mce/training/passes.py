"""Forward and backward passes over a batch that is split among workers and micro-batches."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mce.errors import DivergedError
from mce.methods.base import Outputs
from mce.training.config import TrainConfig
from mce.training.examples import Batch, Examples, Request, check_finite, map_tensors
from mce.training.network import Network
from mce.training.seeds import derive, seeded
from mce.training.workers import Workers

HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}


class Passes:
    """Runs the network on this worker's share, and hands every worker the whole result."""

    def __init__(
        self, network: Network, config: TrainConfig, device: torch.device, workers: Workers
    ) -> None:
        self.network, self.config, self.device, self.workers = network, config, device, workers
        mixed = "fp16" if device.type == "cuda" else "fp32"
        self.half = HALF.get(mixed if config.precision == "mixed" else config.precision)

    def split(self, ids: np.ndarray, seed: int) -> list[Request]:
        """This worker's micro-batches. All workers get as many, for synchronised batch norm."""
        shards = np.array_split(ids, self.workers.count)
        micro = self.config.micro_batch_size or len(ids)
        parts = min(-(-len(shards[0]) // micro), len(shards[-1]))
        return self._requests(np.array_split(shards[self.workers.rank], parts), seed)

    def forward(self, batch: Batch, request: Request) -> Outputs:
        """The same request gives the same dropout, which is what makes a replay exact."""
        inputs = map_tensors(lambda tensor: tensor.to(self.device, non_blocking=True), batch.inputs)
        with (
            seeded(derive(request.seed, "dropout"), self.device),
            torch.autocast(self.device.type, self.half, enabled=self.half is not None),
        ):
            outputs: Outputs = self.network(inputs)
        if not _finite(outputs):
            check_finite(batch.inputs, request.ids)
        return outputs

    @contextlib.contextmanager
    def whole_batch(
        self, batches: Sequence[Batch], requests: Sequence[Request], size: int
    ) -> Iterator[tuple[Outputs, Batch]]:
        """Yield the outputs and labels of the whole batch, for a loss to backpropagate into.

        On leaving, that gradient is carried on through this worker's share of the network. With
        several micro-batches the first pass keeps no graph, and each is replayed in turn.
        """
        self.network.set_mode(dropout=True, statistics=True)
        replay = len(batches) > 1
        buffers = [(buffer, buffer.clone()) for buffer in self.network.buffers() if replay]
        with torch.set_grad_enabled(not replay):
            local = [self.forward(*pair) for pair in zip(batches, requests, strict=True)]
        for buffer, before in buffers:  # only the replay may update batch-norm statistics
            buffer.copy_(before)

        share, extra = divmod(size, self.workers.count)
        start = self.workers.rank * share + min(self.workers.rank, extra)

        def gather(parts: Sequence[Tensor]) -> Tensor:
            rows = torch.cat([part.detach() for part in parts]).to(self.device)
            return self.workers.gather_rows(rows, start, size)

        outputs = Outputs(*_columns(local, lambda parts: gather(parts).requires_grad_()))
        yield _checked(outputs), Batch(None, *_columns([batch[1:] for batch in batches], gather))

        for batch, request, first in zip(batches, requests, local, strict=True):
            rows = slice(start, start := start + len(request.ids))
            again = self.forward(batch, request) if replay else first
            pairs = [
                (part, whole.grad[rows])
                for part, whole in zip(again, outputs, strict=True)
                if part is not None and part.requires_grad and whole.grad is not None
            ]
            torch.autograd.backward([part for part, _ in pairs], [grad for _, grad in pairs])

    @torch.no_grad()
    def infer(
        self, examples: Examples, ids: np.ndarray, seed: int, dropout: bool = False
    ) -> tuple[Outputs, Batch]:
        """Outputs and labels for `ids`, each counted once however unevenly they divide."""
        self.network.set_mode(dropout=dropout, statistics=False)
        shard = np.array_split(ids, self.workers.count)[self.workers.rank]
        size = self.config.micro_batch_size or -(-self.config.batch_size // self.workers.count)
        requests = self._requests([shard[i : i + size] for i in range(0, len(shard), size)], seed)
        with contextlib.closing(examples.stream(requests)) as stream:
            local = [
                map_tensors(Tensor.cpu, (*self.forward(batch, request), *batch[1:]))
                for request, batch in zip(requests, stream, strict=True)
            ]
        rows = [row for worker in self.workers.gather(local) for row in worker]
        columns = _columns(rows, lambda parts: torch.cat(list(parts)).to(self.device))
        return _checked(Outputs(*columns[:3])), Batch(None, *columns[3:])

    def _requests(self, chunks: Sequence[np.ndarray], seed: int) -> list[Request]:
        return [
            Request(chunk, derive(seed, "part", self.workers.rank, index))
            for index, chunk in enumerate(chunks)
        ]


def _finite(outputs: Outputs) -> bool:
    return all(part is None or part.isfinite().all() for part in outputs)


def _checked(gathered: Outputs) -> Outputs:
    """Checked after gathering, so that all workers stop together."""
    if not _finite(gathered):
        raise DivergedError("The models' outputs are not finite. Lower the learning rate.")
    return gathered


def _columns(
    rows: Sequence[Sequence[Any]], join: Callable[[Sequence[Tensor]], Tensor]
) -> list[Any]:
    return [None if column[0] is None else join(column) for column in zip(*rows, strict=True)]
