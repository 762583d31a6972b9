"""Tries the models on a few examples, to find a mismatch before training does."""

import contextlib
import dataclasses
import hashlib
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mce.core.likelihood import SIGMOID, Likelihood
from mce.errors import InputError
from mce.methods import get_method, method_name
from mce.methods.base import Method, Outputs
from mce.training.examples import Batch, Examples, Request, best_answers, tensors_in
from mce.training.logits import could_be_probabilities, require_logits
from mce.training.plan import check_label_range
from mce.training.runner import BatchRunner


class Probe(NamedTuple):
    classes: int
    feature_size: int
    data_hash: str


@torch.no_grad()
def check_outputs(
    runner: BatchRunner, batch: Batch, request: Request, kind: str | type[Method]
) -> Outputs:
    """Check all that a method asks of the models, in a pass that changes nothing."""
    runner.network.enter(dataclasses.replace(get_method(kind).stages[0], high=True))
    runner.network.set_mode(dropout=False, statistics=False)
    outputs = runner.forward(batch, request)
    classes = outputs.high.shape[1]
    if classes < 2 or (outputs.low is not None and outputs.low.shape != outputs.high.shape):
        raise InputError(
            "Both models must return one logit for each of at least two classes, but the "
            f"shapes are {[tuple(part.shape) for part in outputs[:2] if part is not None]}."
        )
    if any(part is not None and could_be_probabilities(part) for part in outputs[:2]):
        with torch.enable_grad():
            traced = runner.forward(batch, request)
        for model, logits in ("high-capacity", traced.high), ("low-capacity", traced.low):
            if logits is not None:
                require_logits(logits, model)
    return outputs


@torch.no_grad()
def probe(
    runner: BatchRunner, examples: Examples, kind: str | type[Method], needs_groups: bool
) -> Probe:
    request = Request(np.linspace(0, len(examples) - 1, min(8, len(examples)), dtype=int), 0)
    batch, method = examples[request], get_method(kind)
    outputs = check_outputs(runner, batch, request, kind)
    classes = outputs.high.shape[1]
    if method.needs_bias and getattr(batch.bias, "shape", None) != outputs.high.shape:
        raise InputError(
            f"The method {method_name(kind)!r} needs a bias model's {classes} log-probabilities "
            "for each example. Make each item (input, label, {'bias': log_q})."
        )
    if needs_groups and batch.groups is None:
        raise InputError(
            f"The method {method_name(kind)!r} needs each training example's group. "
            "Make each item (input, label, {'group': number}), or set infer_groups=True."
        )
    if not np.array_equal(best_answers(batch.labels), examples.labels()[request.ids]):
        raise InputError("The `labels` given do not match the dataset's. Leave them out.")
    digest = hashlib.sha256(examples.labels().tobytes())
    scores = batch.labels if batch.labels.ndim == 2 else None
    for tensor in tensors_in([batch.inputs, scores]):
        digest.update(tensor.detach().cpu().double().numpy().tobytes())
    features = 0 if outputs.features is None else outputs.features.shape[1]
    return Probe(classes, features, digest.hexdigest())


@torch.no_grad()
def zero_last_layers(runner: BatchRunner, examples: Examples) -> None:
    """Set to zero each model's last linear layer or convolution with one output a class."""
    request, network = Request(np.arange(min(2, len(examples))), 0), runner.network
    calls: list[tuple[nn.Module, Tensor]] = []
    with contextlib.ExitStack() as hooks:
        for layer in network.modules():
            if isinstance(layer, nn.Linear | nn.modules.conv._ConvNd):
                hook = layer.register_forward_hook(lambda m, _, output: calls.append((m, output)))
                hooks.callback(hook.remove)
        outputs = runner.forward(examples[request], request)
    for model, logits in (network.high, outputs.high), (network.low, outputs.low):
        if model is None or logits is None:
            continue
        own = [(layer, output) for layer, output in calls if layer in set(model.modules())]
        last = [layer for layer, output in own if output is logits]
        last = last or [layer for layer, output in own if output.shape[:2] == logits.shape][-1:]
        for parameter in nn.ModuleList(last).parameters():
            parameter.zero_()


def forward_and_backward(
    runner: BatchRunner, batch: Batch, request: Request, kind: str | type[Method]
) -> int:
    """Try a training pass that keeps no gradient, on models that will not be trained.

    Returns the number of logits.
    """
    classes = check_outputs(runner, batch, request, kind).high.shape[1]
    for parameter in runner.network.parameters():
        if parameter.requires_grad:
            parameter.register_post_accumulate_grad_hook(lambda p: setattr(p, "grad", None))
    with runner.whole_batch([batch], [request], len(request.ids)) as (outputs, _):
        torch.stack([part.mean() for part in tensors_in(outputs)]).sum().backward()
    return classes


def check_labels(examples: Examples, classes: int, likelihood: Likelihood) -> None:
    if likelihood is not SIGMOID:
        check_label_range(examples.labels(), classes)
        return
    width = examples[Request(np.arange(1), 0)].labels.shape[1]
    if width != classes:
        raise InputError(f"The models have {classes} outputs, but a label has {width} scores.")
