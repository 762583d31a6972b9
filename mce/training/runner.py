"""Runs forward and backward passes over a batch that is split among workers and micro-batches."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from mce.errors import DivergedError, InputError
from mce.methods.base import Outputs
from mce.training.config import TrainConfig
from mce.training.examples import Batch, Examples, Request, check_finite, map_tensors, to_device
from mce.training.network import Network
from mce.training.seeds import derive, seeded
from mce.training.workers import Workers

Join = Callable[[Sequence[Tensor]], Tensor]


def half_precision(precision: str, device: torch.device) -> torch.dtype | None:
    """Return the type that forward passes are autocast to, if any."""
    if precision == "mixed":
        precision = "fp16" if device.type == "cuda" else "fp32"
    return {"bf16": torch.bfloat16, "fp16": torch.float16}.get(precision)


class BatchRunner:
    """Runs the network on this worker's share, and hands every worker the whole result."""

    def __init__(self, network: Network, config: TrainConfig, device: torch.device) -> None:
        self.network, self.config, self.device, self.workers = network, config, device, Workers()
        self.half = half_precision(config.precision, device)

    def split(self, ids: np.ndarray, seed: int) -> list[Request]:
        """Plan this worker's micro-batches.

        All workers get as many, for synchronised batch norm.
        """
        shards = np.array_split(ids, self.workers.count)
        micro = self.config.micro_batch_size or len(ids)
        parts = min(math.ceil(len(shards[0]) / micro), len(shards[-1]))
        return self._requests(np.array_split(shards[self.workers.rank], parts), seed)

    def forward(self, batch: Batch, request: Request) -> Outputs:
        """Run the network.

        The same request gives the same dropout, which is what makes a replay exact.
        """
        try:
            with (
                seeded(derive(request.seed, "dropout"), self.device),
                torch.autocast(self.device.type, self.half, enabled=self.half is not None),
            ):
                outputs: Outputs = self.network(to_device(batch.inputs, self.device))
        except ValueError as error:
            if len(request.ids) > 1 or "more than 1 value per channel" not in str(error):
                raise
            raise InputError(
                "Batch norm needs more than 1 value per channel, and a micro-batch has 1 example. "
                "Use LayerNorm or GroupNorm, or raise micro_batch_size to 3 or more, with at "
                "least 2 examples of a batch for each worker."
            ) from error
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
        buffers = [(buffer, buffer.clone()) for buffer in self.network.buffers()] if replay else []
        with torch.set_grad_enabled(not replay):
            local = [self.forward(*pair) for pair in zip(batches, requests, strict=True)]
        for buffer, before in buffers:  # only the replay may update batch-norm statistics
            buffer.copy_(before)

        share, extra = divmod(size, self.workers.count)
        start = self.workers.rank * share + min(self.workers.rank, extra)

        def gather(parts: Sequence[Tensor]) -> Tensor:
            rows = torch.cat([part.detach() for part in parts]).to(self.device)
            return self.workers.gather_rows(rows, start, size)

        outputs, known = _joined(local, batches, gather)
        yield map_tensors(Tensor.requires_grad_, outputs), known

        for batch, request, first in zip(batches, requests, local, strict=True):
            end = start + len(request.ids)
            again = self.forward(batch, request) if replay else first
            parts, gradients = [], []
            for part, whole in zip(again, outputs, strict=True):
                gradient = None if whole is None else whole.grad
                if part is not None and part.requires_grad and gradient is not None:
                    parts.append(part)
                    gradients.append(gradient[start:end])
            torch.autograd.backward(parts, gradients)
            start = end

    @torch.no_grad()
    def infer(
        self, examples: Examples, ids: np.ndarray, seed: int, dropout: bool = False
    ) -> tuple[Outputs, Batch]:
        """Return outputs and labels for `ids`, each counted once however unevenly they divide."""
        self.network.set_mode(dropout=dropout, statistics=False)
        count = self.workers.count
        shard = np.array_split(ids, count)[self.workers.rank]
        size = self.config.micro_batch_size or math.ceil(self.config.batch_size / count)
        requests = self._requests([shard[i : i + size] for i in range(0, len(shard), size)], seed)
        local = []
        with contextlib.closing(examples.stream(requests)) as stream:
            for request, batch in zip(requests, stream, strict=True):
                result = (self.forward(batch, request), batch._replace(inputs=None))
                local.append(map_tensors(Tensor.cpu, result))
        results = [result for worker in self.workers.gather(local) for result in worker]
        outputs, batches = zip(*results, strict=True)
        return _joined(outputs, batches, lambda parts: torch.cat(list(parts)).to(self.device))

    def _requests(self, chunks: Sequence[np.ndarray], seed: int) -> list[Request]:
        return [
            Request(chunk, derive(seed, "part", self.workers.rank, index))
            for index, chunk in enumerate(chunks)
        ]


def _finite(outputs: Outputs) -> bool:
    return all(part is None or part.isfinite().all() for part in outputs)


def _joined(
    outputs: Sequence[Outputs], batches: Sequence[Batch], join: Join
) -> tuple[Outputs, Batch]:
    """Join the parts of a batch, without its inputs."""

    def join_any(parts: Sequence[Tensor | None]) -> Tensor | None:
        present = [part for part in parts if part is not None]
        return join(present) if present else None

    high, low, features = zip(*outputs, strict=True)
    whole = Outputs(join(high), join_any(low), join_any(features))
    if not _finite(whole):  # checked after joining, so that all workers stop together
        raise DivergedError("The models' outputs are not finite. Lower the learning rate.")
    _, labels, groups, bias = zip(*batches, strict=True)
    return whole, Batch(None, join(labels), join_any(groups), join_any(bias))
