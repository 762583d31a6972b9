"""MCE without backpropagation through the argmin (section 3.1)."""

from torch import Tensor

from mce.core.classifier import Fit, apply_classifier
from mce.core.loss import MCELoss
from mce.methods.mce import MCE


class ConstantArgminLoss(MCELoss):
    def _classify(self, logits: Tensor, fit: Fit) -> Tensor:
        return apply_classifier(logits, fit.params.detach(), self.likelihood)


class NoBP(MCE):
    Loss = ConstantArgminLoss


METHOD = NoBP
