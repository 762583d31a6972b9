"""Hard splits: where there is no out-of-domain set, a weak model's errors stand in for one."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from mce.tasks.source import BiasModel
from mce.training.examples import Examples

LEAST_SHARE = 0.02


def hard_splits(log_q: dict[str, Tensor], splits: Mapping[str, Examples]) -> BiasModel:
    if "ood_test" in splits:
        return BiasModel(log_q, {}, [])
    subsets, notes = {}, []
    for parent in ("id_dev", "id_test"):
        scores, labels = log_q[parent], torch.tensor(splits[parent].labels())
        rows = (scores.argmax(1) != labels).nonzero()[:, 0]
        name, least = parent.replace("id", "ood"), math.ceil(LEAST_SHARE * len(labels))
        which = "that a weak model gets wrong"
        if len(rows) < least:
            unsure = scores.gather(1, labels[:, None])[:, 0].argsort(stable=True)
            rows = unsure[:least].sort().values
            which = "of which a near-perfect weak model is least sure"
        subsets[name] = (parent, rows)
        notes.append(f"{name} is Hard: the {len(rows):,} of {len(labels):,} in {parent} {which}.")
    return BiasModel(log_q, subsets, notes)
