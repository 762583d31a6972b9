"""Trains plainly on batches that hold every class equally."""

from mce.methods.base import Stage
from mce.methods.none import Plain


class ClassBalanced(Plain):
    stages = (Stage(low="off", balance="classes"),)


METHOD = ClassBalanced
