"""Ray Data as a source of planned batches: read and decoded ahead of the step, in order."""

import contextlib
import io
import itertools
import logging
import pickle
from collections.abc import Generator, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import ray
import ray.data
import torch

from mce.artifacts.base import prepare_process
from mce.engine.internals import blocks_of
from mce.training.examples import Batch, Examples, Request

# The plan is handed to Ray Data a window at a time, and a task decodes several small batches.
WINDOW_REQUESTS = 1024
TASK_BYTES = 32 << 20
BUFFER_BYTES = 128 << 20


class RayDataExamples(Examples):
    """Streams any `Examples` that can be sent to another process, such as Parquet or image files.

    Each worker has its own stream of the batches that the plan gives it, because Ray Data's
    own split ignores any plan. Readers run on the worker's node and reserve no CPU: they share
    those of the worker, so however many trials hold the cluster's CPUs, none waits for another.
    """

    def __init__(self, source: Examples, readers: int = 1) -> None:
        self.source, self.readers = source, readers
        self._shared: ray.ObjectRef | None = None
        self._example_bytes = 0

    def __len__(self) -> int:
        return len(self.source)

    def labels(self) -> np.ndarray:
        return self.source.labels()

    def mean_scores(self, answers: int) -> np.ndarray:
        return self.source.mean_scores(answers)

    def groups(self) -> np.ndarray:
        return self.source.groups()

    def load(self, ids: np.ndarray) -> Batch:
        return self.source.load(ids)

    def stream(self, requests: Iterable[Request]) -> Generator[Batch, None, None]:
        pending = iter(requests)
        while window := list(itertools.islice(pending, WINDOW_REQUESTS)):
            with contextlib.closing(blocks_of(self._dataset(window))) as blocks:
                for block in blocks:
                    yield from (pickle.loads(row.as_buffer()) for row in block["batch"])

    def _dataset(self, window: list[Request]) -> ray.data.Dataset:
        if self._shared is None:
            self._shared = ray.put(self.source)
            sample = window[0]._replace(ids=window[0].ids[:8])
            self._example_bytes = len(pickle.dumps(self.source[sample])) // len(sample.ids)
        batch_bytes = self._example_bytes * len(window[0].ids)
        # Small tasks at first, so that the first step need not wait for a large one.
        most, tasks, start = max(1, TASK_BYTES // batch_bytes), list[dict[str, bytes]](), 0
        while start < len(window):
            size = min(most, 4 ** min(len(tasks) + 1, 5))
            tasks.append({"requests": pickle.dumps(window[start : (start := start + size)])})
        dataset = ray.data.from_items(tasks, override_num_blocks=len(tasks))
        _configure(dataset.context, max(BUFFER_BYTES, 4 * self.readers * batch_bytes))
        node = ray.get_runtime_context().get_node_id()
        return dataset.map_batches(
            _decode,
            fn_args=(self._shared,),
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.TaskPoolStrategy(size=self.readers),
            num_cpus=0,
            label_selector={"ray.io/node-id": node},
        )


def quieten(context: ray.data.DataContext) -> None:
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    context.enable_progress_bars = context.print_on_execution_start = False


def _configure(context: ray.data.DataContext, buffer_bytes: int) -> None:
    quieten(context)
    context.execution_options.preserve_order = True
    limits = ray.data.ExecutionResources.for_limits(object_store_memory=buffer_bytes)
    context.execution_options.resource_limits = limits


def _decode(block: pa.Table, shared: ray.ObjectRef) -> pa.Table:
    """Runs in a reader. The pickles are our own, and never leave the cluster's object store."""
    prepare_process(threads=1)
    source = ray.get(shared) if isinstance(shared, ray.ObjectRef) else shared
    requests = [request for row in block["requests"] for request in pickle.loads(row.as_py())]
    sink, ends = io.BytesIO(), [0]
    for request in requests:
        _BatchPickler(sink, protocol=5).dump(source[request])
        ends.append(sink.tell())
    buffers = [None, pa.py_buffer(np.array(ends, np.int64)), pa.py_buffer(sink.getbuffer())]
    return pa.table({"batch": pa.Array.from_buffers(pa.large_binary(), len(requests), buffers)})


class _BatchPickler(pickle.Pickler):
    """Copies a tensor's bytes once, where torch's own pickling copies them three times."""

    def reducer_override(self, obj: object) -> Any:
        if type(obj) is not torch.Tensor or obj.is_sparse or not obj.numel():
            return NotImplemented
        flat = obj.detach().contiguous().flatten().view(torch.uint8).numpy()
        return _tensor, (pickle.PickleBuffer(flat.data), obj.dtype, tuple(obj.shape))


def _tensor(data: bytearray, dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.frombuffer(data, dtype=dtype).view(shape)
