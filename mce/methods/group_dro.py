"""Implements online GroupDRO (Sagawa, Koh, Hashimoto and Liang, 2020), on group-balanced batches.

qᵍ ← qᵍ·exp(η·lossᵍ), normalised;   loss = Σ qᵍ·lossᵍ
"""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor

from mce.methods.base import Outputs, Targets, label_groups
from mce.methods.group_balanced import GroupBalanced
from mce.methods.twins import GroupsConfig
from mce.settings import Settings


class StepSizeConfig(Settings):
    group_lr: float = Field(0.01, ge=0, description="η, the step size of the groups' weights")


class DROConfig(StepSizeConfig, GroupsConfig):
    pass


class GroupDRO(GroupBalanced):
    Config: ClassVar[type[Settings]] = DROConfig
    config: StepSizeConfig
    space: ClassVar[dict[str, str]] = {"group_lr": "log:0.001:1"}
    # Every batch holds every group, so their order is the same at each step.
    log_q: Tensor = torch.zeros(1, dtype=torch.float64)

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        assert targets.groups is not None
        losses = self.likelihood.losses(outputs.high, targets.labels).double()
        groups = label_groups(targets.labels, targets.groups)
        sizes = groups.bincount()
        means = losses.new_zeros(len(sizes)).index_add(0, groups, losses) / sizes
        self.log_q = (self.log_q.to(means) + self.config.group_lr * means.detach()).log_softmax(0)
        return self.log_q.exp() @ means

    def get_extra_state(self) -> Tensor:
        return self.log_q

    def set_extra_state(self, state: Tensor) -> None:
        self.log_q = state


METHOD = GroupDRO
