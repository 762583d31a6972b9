"""What a model said of each example of a split, as it is stored."""

from typing import NamedTuple

import torch
from torch import Tensor

from mce.core.likelihood import credit
from mce.methods.base import label_groups


class Predictions(NamedTuple):
    """Log-probabilities, N×C, and what is known of each example.

    `agrees` says whether the known bias points to the right label. Under sigmoids the columns are a
    shortlist: `answers` numbers them, `labels` holds their scores, and `losses` (N×2) has the high
    model's and the ensemble's NLL over all answers. Where groups overlap, `members` (N×K) says
    which of them each example is in.
    """

    high: Tensor
    labels: Tensor
    low: Tensor | None = None
    ensemble: Tensor | None = None
    groups: Tensor | None = None
    agrees: Tensor | None = None
    answers: Tensor | None = None
    losses: Tensor | None = None
    members: Tensor | None = None

    @property
    def has_classes(self) -> bool:
        """Whether each example has one label, as under a softmax."""
        return self.labels.ndim == 1

    def probabilities(self) -> Tensor:
        """Of the prediction, N×C, under a softmax."""
        return self.high.double().softmax(1)

    def credit(self) -> Tensor:
        """What each example's prediction earns: 1 or 0, or under sigmoids its answer's score."""
        return credit(self.high, self.labels)

    def label_groups(self) -> Tensor:
        """A number for each example's pair of label and group. Under sigmoids, for its group."""
        assert self.groups is not None
        return label_groups(self.labels, self.groups)

    def accuracy_by(self, groups: Tensor) -> dict[int, float]:
        """For each number that occurs in `groups`, the accuracy of its examples."""
        sizes = groups.bincount()
        accuracies = (groups.bincount(self.credit()) / sizes).tolist()
        return {group: accuracies[group] for group in sizes.nonzero()[:, 0].tolist()}

    def memberships(self) -> tuple[Tensor, Tensor]:
        """List each example's row with its pair of label and group, once for each group it is in.

        Where groups overlap, number `label × K + k` is that label's members of group k.
        """
        if self.members is None:
            return torch.arange(len(self.labels)), self.label_groups()
        rows, columns = self.members.nonzero().T
        return rows, self.labels[rows] * self.members.shape[1] + columns

    def accuracy_by_membership(self) -> dict[int, float]:
        """Give the accuracy of each pair of label and group that occurs."""
        return self.accuracy_of(*self.memberships())

    def accuracy_of(self, rows: Tensor, groups: Tensor) -> dict[int, float]:
        """Give the accuracy of these rows by their `groups`."""
        chosen = Predictions(self.high[rows], self.labels[rows])
        return chosen.accuracy_by(groups) if len(rows) else {}

    def nll(self, ensemble: bool = False) -> Tensor:
        if self.losses is not None:
            return self.losses[:, int(ensemble)].double()
        scores = self.ensemble if ensemble and self.ensemble is not None else self.high
        return -scores.double().gather(1, self.labels[:, None])[:, 0]
