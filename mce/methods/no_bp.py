"""MCE without backpropagation through the argmin (section 3.1)."""

from torch import Tensor

from mce.core.loss import MCELoss
from mce.methods.mce import MCE


class ConstantArgminLoss(MCELoss):
    def _as_used(self, params: Tensor) -> Tensor:
        return params.detach()


class NoBP(MCE):
    Loss = ConstantArgminLoss


METHOD = NoBP
