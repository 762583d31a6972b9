"""Solves a logistic regression on CE(x + s·log q + (1 − s)·log p): bias model q, prior p."""

from typing import ClassVar, Literal

from pydantic import Field

from mce.methods.none import Plain
from mce.settings import Settings


class OffsetConfig(Settings):
    bias: Literal["none", "reference", "groups"] = Field("none", description="the bias model q")
    strength: float = Field(1.0, ge=0, description="s, how much of the bias model is added")
    balance: float = Field(0.0, ge=0, le=1, description="how much of the prior is divided out")

    def unused(self) -> set[str]:
        return {"strength"} if self.bias == "none" else set()


class LinearConfig(OffsetConfig):
    penalty: float = Field(0.0, ge=0, description="the L2 penalty; 0 cross-validates eight")


class Linear(Plain):
    Config: ClassVar[type[Settings]] = LinearConfig
    estimator = "linear"
    space: ClassVar[dict[str, str]] = {"penalty": "log:1e-5:3"}
    with_shortcut: ClassVar[dict[str, object]] = {"bias": "reference"}
    exact = softmax_only = True

    @classmethod
    def bias_model(cls, config: Settings) -> str | None:
        assert isinstance(config, OffsetConfig)
        return None if config.bias == "none" else config.bias


METHOD = Linear
