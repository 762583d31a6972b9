"""Boosts trees on the same loss as `linear` solves."""

from typing import ClassVar

from pydantic import Field

from mce.methods.linear import Linear, OffsetConfig


class TreesConfig(OffsetConfig):
    leaves: int = Field(31, ge=2, le=1024, description="the most leaves of a tree")
    shrinkage: float = Field(0.1, gt=0, le=1, description="the share of each tree that is added")
    rounds: int = Field(1000, ge=1, description="the most rounds; cross-validation stops sooner")


class Trees(Linear):
    Config = TreesConfig
    estimator = "trees"
    space: ClassVar[dict[str, str]] = {"leaves": "log:4:128", "shrinkage": "log:0.03:0.3"}


METHOD = Trees
