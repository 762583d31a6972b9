"""Joins several seeds' models into one, which predicts the mean of their probabilities."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from mce.training.checkpoint import pack, unpack
from mce.training.fitted import FittedModel


class AveragedModel(FittedModel):
    """Averages its members' probabilities.

    Its own parts are the first member's. Any `encoder` runs once for all of them.
    """

    def __init__(self, members: Sequence[FittedModel]) -> None:
        first = members[0]
        parts = (first.method_name, first.network, first.method, first.evaluation, first.progress)
        super().__init__(*parts, first.columns)
        self.members = list(members)
        self.others = nn.ModuleList(members[1:])

    def uncalibrated(self, inputs: object) -> Tensor:
        encoded = self.encoder(inputs)
        return torch.stack([member(encoded) for member in self.members]).mean(0)

    def for_export(self) -> Self:
        predictor = type(self)([member.for_export() for member in self.members])
        predictor.encoder, predictor.calibration = self.encoder, self.calibration
        return predictor.eval()


def join_weights(members: Sequence[bytes]) -> bytes:
    """Pack several saved models as one file."""
    return pack({"members": [unpack(member, "A run's file") for member in members]})


def split_weights(joined: bytes, source: str) -> list[bytes]:
    return [pack(member) for member in unpack(joined, source)["members"]]
