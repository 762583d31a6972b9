"""A run's score on resampled examples. All runs get the same resamples, so differences pair."""

import contextlib
import math
from collections.abc import Iterator

import torch
from pydantic import RootModel
from torch import Tensor

from mce.metrics.base import Metric
from mce.metrics.inferred import estimate
from mce.metrics.predictions import Predictions
from mce.metrics.scoring import adjusted
from mce.metrics.standard import accuracy
from mce.storage import Folder
from mce.study.records import Run, read_model
from mce.study.reference import StoredReference
from mce.study.scorer import EVALUATION, on_id_dev, read_outputs
from mce.study.spec import digest
from mce.study.statistics import RESAMPLES
from mce.training.examples import rows_of
from mce.training.seeds import generator

# By split, a value for each resample, or None where the metric is undefined.
Resampled = RootModel[dict[str, list[float | None]]]


def resampled(folder: Folder, run: Run, metric: Metric, code: str) -> dict[str, list[float | None]]:
    """Kept beside the run's scores. `code` is the hash of a user's metric.

    It lacks the splits that a task scores in its own way.
    """
    evaluation = run.spec.evaluation
    version = digest([EVALUATION, RESAMPLES, metric.name, code, evaluation.values])
    name = f"{run.attempt}.bootstrap-{version}.json"
    stored = read_model(folder, name, Resampled)
    if stored is not None or metric.function is None:
        return stored.root if stored else {}

    splits, found = read_outputs(folder, run), {}
    evaluation = evaluation.resolved(splits["id_dev"])
    for split, outputs in splits.items():
        predictions = adjusted(outputs, evaluation)
        if predictions.groups is None and predictions.has_classes:
            predictions = predictions._replace(groups=predictions.labels)
        score = run.metrics.get(split, {}).get(metric.name)
        if score is not None and math.isclose(metric.function(predictions), score, abs_tol=1e-6):
            found[split] = [v if math.isfinite(v) else None for v in _values(metric, predictions)]
    with contextlib.suppress(OSError):  # any reader can work them out again
        folder.write(name, Resampled(found).model_dump_json())
    return found


def resampled_estimate(
    folder: Folder, run: Run, metric: Metric, kind: str, reference: StoredReference
) -> list[float | None]:
    """The same for `inferred` or `modelled`."""
    evaluation = run.spec.evaluation
    version = digest([EVALUATION, RESAMPLES, metric.name, kind, reference.key, evaluation.values])
    name = f"{run.attempt}.bootstrap-{version}.json"
    stored = read_model(folder, name, Resampled)
    if stored is not None:
        return stored.root[kind]
    predictions, log_q = (
        on_id_dev(read_outputs(folder, run), evaluation),
        reference.require().id_dev,
    )
    predictions = Predictions(predictions.high, predictions.labels)
    found: list[float | None] = [
        estimate(kind, metric.name, rows_of(predictions, rows), log_q[rows])
        for rows in _resamples(len(log_q))
    ]
    with contextlib.suppress(OSError):
        folder.write(name, Resampled({kind: found}).model_dump_json())
    return found


def _values(metric: Metric, predictions: Predictions) -> Iterator[float]:
    assert metric.function is not None
    credit = predictions.credit()
    for rows in _resamples(len(credit)):
        if metric == accuracy:  # the same, without copying the predictions
            yield float(credit[rows].mean())
        else:
            try:
                yield metric.function(rows_of(predictions, rows))
            except ValueError:  # as scikit-learn's do, if a class was not drawn
                yield math.nan


def _resamples(count: int) -> Iterator[Tensor]:
    draw = generator(0, "bootstrap", count)
    return (torch.from_numpy(draw.randint(count, size=count)) for _ in range(RESAMPLES))
