"""Trains plainly on batches that hold every pair of label and group equally."""

from typing import ClassVar

from mce.methods.base import Stage
from mce.methods.none import Plain
from mce.methods.twins import GroupsConfig
from mce.settings import Settings


class UsesGroups(Plain):
    """Uses the data's groups, or with `infer_groups` the twins'."""

    Config: ClassVar[type[Settings]] = GroupsConfig
    needs_groups = True

    @classmethod
    def infers_groups(cls, config: Settings) -> bool:
        return isinstance(config, GroupsConfig) and config.infer_groups


class GroupBalanced(UsesGroups):
    stages = (Stage(low="off", balance="groups"),)


METHOD = GroupBalanced
