"""The dial between the high-capacity model alone, at 0, and the whole ensemble, at 1."""

from typing import Annotated

from pydantic import Field
from torch import Tensor

from mce.methods.base import Scores
from mce.metrics.evaluation.base import EvaluationSetting


class LowWeight(EvaluationSetting):
    values = Annotated[float, Field(ge=0, le=1)]
    description = "how much the low-capacity model counts in the prediction"
    needs_low = needs_ensemble = True

    def adjust(self, scores: Scores, value: float) -> Tensor:
        """f_high + value·f_low + log p, but for a constant in each row."""
        assert scores.ensemble is not None
        return (1 - value) * scores.high + value * scores.ensemble


SETTING = LowWeight()
