"""Makes the score by which a run with `keep_best` picks its checkpoint."""

import math

from mce import plugins
from mce.metrics import inferred
from mce.metrics.own import make_metric
from mce.metrics.predictions import Predictions
from mce.metrics.standard import METRICS
from mce.spec import RunSpec, kept_by
from mce.store.data import StoredData
from mce.store.reference import Reference
from mce.store.scorer import task_metrics
from mce.tasks.parts import PreparedTask
from mce.training.best import INFERRED, Merit


def checkpoint_score(
    spec: RunSpec, task: PreparedTask, data: StoredData, reference: Reference | None
) -> Merit | None:
    """Give the number that the study will report for that split, signed so that more is better."""
    name, split = kept_by(spec.settings)
    if name in ("", INFERRED):
        return None
    if split == inferred.INFERRED:
        assert reference is not None
        guesses = reference.guesses("id_dev")
        return lambda found: inferred.estimate(METRICS[name].name, found, guesses)
    own, members = spec.own_objective, data.members(split)
    if own is None:
        metric = METRICS[name]
    else:
        metric = make_metric(
            plugins.load_function(own.function),
            name,
            greater_is_better=own.greater_is_better,
            probabilities=own.probabilities,
            pos_label=own.pos_label,
        ).metric(task.labels())

    def merit(found: Predictions) -> float:
        found = found._replace(members=members)
        if own is not None and metric.function is not None:
            return metric.signed(metric.function(found))
        scores = task_metrics(spec.task, split, found)
        return metric.signed(scores.get(metric.chosen_by(scores), math.nan))

    return merit
