"""Plans the batches of each stage, the prior, and any held-out examples, for one training set."""

import math

import numpy as np
import torch
from torch import Tensor

from mce.core.clustered import answer_clusters
from mce.core.likelihood import SIGMOID, Likelihood
from mce.errors import InputError
from mce.methods.base import Method
from mce.training.config import TrainConfig
from mce.training.examples import Examples
from mce.training.plan import BatchPlan, class_counts
from mce.training.seeds import generator

CLUSTER_SHARE = 0.05


def log_prior(examples: Examples, classes: int, likelihood: Likelihood) -> Tensor:
    if likelihood is SIGMOID:
        # An answer that never scores gets a tenth of an example, so that its log-odds are finite.
        return torch.from_numpy(examples.mean_scores(classes)).logit(0.1 / len(examples))
    return torch.from_numpy(np.log(class_counts(examples.labels(), classes) / len(examples)))


class Sampling:
    """Holds each stage's batch plan.

    `natural` keeps the training proportions. `held_out` is example numbers, kept from it.
    """

    def __init__(
        self,
        examples: Examples,
        method: Method,
        config: TrainConfig,
        seed: int,
        hold_out: bool = True,
    ) -> None:
        strata, share, groups = examples.labels(), 0.0, np.zeros(0, np.int64)
        if method.needs_groups:
            labels = np.zeros_like(strata) if method.likelihood is SIGMOID else strata
            pairs = np.stack([labels, examples.groups()])
            groups = np.unique(pairs, axis=1, return_inverse=True)[1].ravel()
        if method.likelihood is SIGMOID:
            # An example counts for its best answer's cluster, or else for the last.
            clusters = answer_clusters(method.log_prior).cpu().numpy()
            cluster = np.where(strata < 0, clusters.max(), clusters[strata])
            strata, share = np.unique(cluster, return_inverse=True)[1], CLUSTER_SHARE
        self.held_out, among = None, np.arange(len(strata))
        if hold_out and method.held_out_share():
            self.held_out = _hold_out(groups, method.held_out_share(), config.fit_examples, seed)
            among = np.setdiff1d(among, self.held_out)

        def plan(labels: np.ndarray, least_share: float) -> BatchPlan:
            classes = labels.max() + 1
            size = config.batch_size if config.stratify else max(config.batch_size, classes)
            return BatchPlan(labels, classes, size, seed, least_share, among)

        def balanced(kind: str) -> BatchPlan:
            if kind == "groups" and groups.max() >= config.batch_size:
                raise InputError(
                    f"A batch of {config.batch_size} cannot hold all {groups.max() + 1} pairs of "
                    "label and group. Raise batch_size, or merge groups."
                )
            even = plan(groups if kind == "groups" else strata, 1.0)
            even.class_weights = even.quotas.mean() / even.quotas
            return even

        self.natural = plan(strata, share)
        plain = self.natural if config.stratify else plan(np.zeros_like(strata), 0.0)
        self.stages = [balanced(s.balance) if s.balance else plain for s in method.stages]


def _hold_out(groups: np.ndarray, share: float, most: int, seed: int) -> np.ndarray:
    """Hold out a share of each group, up to about `most` in all.

    Every group keeps one for training.
    """
    sizes, order = np.bincount(groups), generator(seed, "held out").permutation(len(groups))
    limits = np.minimum(sizes - 1, math.ceil(most / len(sizes)))
    taken = np.minimum(np.ceil(share * sizes), limits)
    order = order[np.argsort(groups[order], kind="stable")]
    ranks = np.arange(len(order)) - (sizes.cumsum() - sizes)[groups[order]]
    ids = np.sort(order[ranks < taken[groups[order]]])
    if not len(ids):
        raise InputError("No group has two examples, so none can be held out. Merge groups.")
    return ids
