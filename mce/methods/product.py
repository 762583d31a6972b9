"""A product with a weak model q that has not seen the example: CE(x + s·log q + (1 − s)·log p).

In a study, q is the reference. Unlike a weak model that trains alongside, it cannot learn the
training set by heart, and so it still marks the exceptions once the strong model fits them all.
"""

from typing import ClassVar

from pydantic import Field
from torch import Tensor

from mce.methods.base import Method, Outputs, Scores, Stage, Targets
from mce.settings import Settings


class ProductConfig(Settings):
    strength: float = Field(0.75, ge=0, description="s, how much of the weak model is added")


class Product(Method):
    Config = ProductConfig
    config: ProductConfig
    stages: ClassVar[tuple[Stage, ...]] = (Stage(low="off"),)
    space: ClassVar[dict[str, str]] = {"strength": "0.25:1.25"}
    with_shortcut: ClassVar[dict[str, object]] = {"strength": 1.0}
    needs_bias = needs_reference = softmax_only = True

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        assert targets.bias is not None
        evidence = self.config.strength * (targets.bias - self.log_prior)
        return self.plain_loss(outputs.high + self.log_prior + evidence, targets)

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        return Scores(outputs.high + self.log_prior)


METHOD = Product
