"""Trains XRM's twins (Pezeshki et al., 2024), whose errors are the inferred groups.

Each example belongs to one twin, which trains on it. The loss is the sum over the classes of their
mean cross-entropies. Both last layers start at zero, so that no label flips by chance at first.
After a step, its label becomes the other twin's choice with probability (max p − 1/C)·C/(C − 1).
`mce.training.inferred_groups` trains them. They are left out of the list of methods.
"""

import torch
from torch import Tensor

from mce.methods.base import Method, Outputs, Scores, Targets
from mce.settings import Settings, optional_field

TWINS = "twins"
# Flips have collapsed if a class keeps less than this share of its examples.
LEAST_KEPT = 0.1


class TwinsConfig(Settings):
    twin_lr: float | None = optional_field(None, gt=0, description="the twins' first, if not lr")
    twin_trials: int = optional_field(3, ge=1, le=9, description="learning rates that they try")


class GroupsConfig(TwinsConfig):
    """Configures a method that may be given the groups, or may have the twins infer them."""

    infer_groups: bool = optional_field(False, description="use the twins' groups")

    def unused(self) -> set[str]:
        return set() if self.infer_groups else set(TwinsConfig.model_fields)


class Twins(Method):
    Config = TwinsConfig
    revision = 1
    twin = softmax_only = starts_at_zero = True

    def begin(self, labels: Tensor, seed: int) -> None:
        self.seed, self.original = seed, labels
        order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(seed))
        self.of_first = order % 2 == 0
        self.memory.update(labels=labels.clone(), step=torch.tensor(0))

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        first, second = outputs.both()
        labels = self.memory["labels"][targets.ids].to(first.device)
        of_first = self.of_first[targets.ids, None].to(first.device)
        losses = self.likelihood.losses(first.where(of_first, second), labels)
        self._flip(targets.ids, second.where(of_first, first).detach())
        return (losses / labels.bincount()[labels]).sum()

    def _flip(self, ids: Tensor, held_out: Tensor) -> None:
        """Flip labels by `held_out`, the logits of the twin that does not train on each example."""
        classes = held_out.shape[1]
        confidence, choice = held_out.cpu().softmax(1).max(1)
        chance = (confidence - 1 / classes) * classes / (classes - 1)
        self.memory["step"] += 1
        generator = torch.Generator().manual_seed(self.seed + int(self.memory["step"]))
        flips = torch.rand(len(ids), generator=generator) < chance
        # An example may be in a batch twice. Plain assignment would keep either value.
        labels = self.memory["labels"]
        labels.scatter_reduce_(0, ids[flips], choice[flips], "amax", include_self=False)

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        return Scores(outputs.high, outputs.low)

    def summary(self, train_accuracy: float) -> dict[str, float]:
        kept = (self.memory["labels"] == self.original).double()
        by_class = self.original.bincount(kept) / self.original.bincount()
        collapsed = by_class.min() < LEAST_KEPT
        return {"flipped": 1 - float(kept.mean()), "collapsed": float(collapsed)}


METHOD = Twins
