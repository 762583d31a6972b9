"""Before a study: build its models here, and pass a few real examples through them and back.

It takes no optimiser step and keeps no gradient, so it needs little more memory than the weights.
"""

import math
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from mce.errors import InputError, first_line
from mce.methods import get_method
from mce.plugins import UserCodeError, users_code
from mce.study.data import StoredData
from mce.study.plan import Plan
from mce.study.run import SpecTrainer
from mce.study.spec import RunSpec
from mce.tasks import get_task
from mce.tasks.base import Say, Source, Task
from mce.tasks.parquet import TableExamples
from mce.training.examples import Batch, Examples, Request
from mce.training.probe import check_outputs

EXAMPLES, ROWS_SEARCHED = 2, 256
ONLY_ON_A_GPU = re.compile(r"cuda|nvidia|triton|gpu|'cpu' backend", re.IGNORECASE)


def rehearse(
    plan: Plan, task: str, data: StoredData, workers: int, on_gpus: bool, say: Say
) -> None:
    """Refuse a task's models if they would fail in their first step. `data` must be prepared."""
    arms = [arm for arm in plan.arms_to_check() if arm.task == task]
    cautions = [text for arm in arms for text in get_task(task).cautions(arm.settings)]
    for text in dict.fromkeys(cautions):
        say(f"Warning: {text}")
    source, examples, tried = plan.sources[task], data.split_sizes()["train"], []
    # A twin is only a second high-capacity model, so it comes last and is seldom built.
    for arm in sorted(arms, key=lambda arm: get_method(arm.method).twin):
        spec = plan.spec(task, arm.method, arm.settings, 0)
        size = _examples_at_once(spec, examples, workers, on_gpus)
        case = (_models_of(spec), size)
        if case in tried:
            continue
        tried.append(case)
        try:
            with users_code("The model"):
                _try(spec, data, source, size, on_gpus)
        except Exception as error:
            if isinstance(error, UserCodeError):
                cause, traceback = error.cause, f"\n{error.traceback}"
            elif isinstance(error, InputError):
                raise
            else:
                cause, traceback = f"{type(error).__name__}: {first_line(error)}", ""
            if not (on_gpus and ONLY_ON_A_GPU.search(cause)):
                raise InputError(_failure(spec, size, cause) + traceback) from error
            say(f"Warning: the models of {spec.task} cannot be tried on a CPU ({cause}).")


def _try(spec: RunSpec, data: StoredData, source: Source, size: int, on_gpus: bool) -> None:
    task = data.open(get_task(spec.task), spec.settings)
    request = Request(np.arange(size), 0)
    batch = _examples(task, data, size)[request]
    if on_gpus:  # half precision is slow on a CPU
        spec = spec.model_copy(update={"settings": spec.settings | {"precision": "fp32"}})
    classes = _Rehearser(task, spec, None, "cpu").forward_and_backward(batch, request)
    if task.likelihood == "softmax" and classes != source.classes:
        raise InputError(
            f"The models of {spec.task} return {classes} logits, and the data has "
            f"{source.classes} classes. Give them one output for each class."
        )


class _Rehearser(SpecTrainer):
    def forward_and_backward(self, batch: Batch, request: Request) -> int:
        """Returns the number of logits."""
        passes, network = self._passes, self._passes.network
        classes = check_outputs(passes, batch, request, self._name).high.shape[1]
        for parameter in network.parameters():
            if parameter.requires_grad:
                parameter.register_post_accumulate_grad_hook(lambda p: setattr(p, "grad", None))
        with passes.whole_batch([batch], [request], len(request.ids)) as (outputs, _):
            torch.stack([part.mean() for part in outputs if part is not None]).sum().backward()
        return int(classes)


def _models_of(spec: RunSpec) -> tuple[Any, ...]:
    """What decides which modules a run builds, and what it asks of them."""
    method, config = get_method(spec.method), get_task(spec.task).Config
    low = method.uses_low() and not method.twin
    features = method.needs_features(method.Config.pick(spec.settings))
    return config.pick(spec.settings), low, features


def _examples_at_once(spec: RunSpec, train: int, workers: int, on_gpus: bool) -> int:
    """Fewer if a run's smallest micro-batch is: batch norm may refuse a single example."""
    batch = min(spec.settings["batch_size"], train)
    micro = spec.settings["micro_batch_size"] or batch
    parts = math.ceil(math.ceil(batch / workers) / micro)
    smallest = max(1, batch // workers // parts)
    # On GPUs, batch norm sees all workers' examples together.
    return min(EXAMPLES, smallest * workers if on_gpus else smallest)


def _examples(task: Task, data: StoredData, size: int) -> Examples:
    """The training example with the most text comes first, and the one with the least next."""
    table = data.tables(data.require().files)["train"]
    rows = table.read() if task.small else table.take(np.arange(min(len(table), ROWS_SEARCHED)))
    lengths = np.zeros(len(rows), np.int64)
    for column in rows.columns:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            lengths += pc.utf8_length(column).fill_null(0).to_numpy()
    order = np.argsort(lengths, kind="stable")
    return TableExamples(rows.take([order[-1], *order[: size - 1]]), task.decode)


def _failure(spec: RunSpec, size: int, cause: str) -> str:
    settings = get_task(spec.task).Config.pick(spec.settings).model_dump()
    named = [f"{name}={value}" for name, value in settings.items() if value is not None]
    fix = "Correct the model, or change its settings"
    fix += f": {', '.join(named)}." if named else "."
    if size == 1:
        fix += " Batch norm may need more than one example at once: raise micro_batch_size."
    return f"The models of {spec.task} fail on its training examples ({cause}). {fix}"
