"""Plain training on batches that hold every pair of label and group equally."""

from mce.methods.base import Stage
from mce.methods.none import Plain


class GroupBalanced(Plain):
    stages = (Stage(low="off", balance="groups"),)
    needs_groups = True


METHOD = GroupBalanced
