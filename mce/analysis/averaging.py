"""The scores of the mean of several seeds' predictions, from their stored outputs."""

import torch

from mce.metrics.base import Metric
from mce.metrics.scoring import adjusted, measure
from mce.store.layout import Store
from mce.store.records import Run
from mce.store.scorer import read_outputs


def averaged_scores(store: Store, runs: list[Run], metric: Metric) -> dict[str, float]:
    """By split. Each run has its own evaluation settings applied first, as in the saved model."""
    each = []
    for run in runs:
        splits = read_outputs(store.run_folder(run.spec.key), run)
        evaluation = run.spec.evaluation.resolved(splits["id_dev"])
        each.append({name: adjusted(found, evaluation) for name, found in splits.items()})
    scores = {}
    for name, first in each[0].items():
        mean = torch.stack([splits[name].probabilities() for splits in each]).mean(0)
        groups = first.labels if first.groups is None else first.groups
        for value in measure([metric], first._replace(high=mean.log(), groups=groups)).values():
            scores[name] = value
    return scores
