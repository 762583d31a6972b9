"""Refuses probabilities where logits are needed."""

import torch
from torch import Tensor

from mce.errors import InputError

SQUASHING = ("SoftmaxBackward", "SigmoidBackward")


def could_be_probabilities(outputs: Tensor) -> bool:
    """One-hot rows do not count, since they are fair logits."""
    return bool(((outputs >= 0) & (outputs <= 1)).all() and (outputs != outputs.round()).any())


def require_logits(outputs: Tensor, model: str) -> None:
    """Know probabilities by their sums, or by the operation that autograd recorded for them."""
    if not could_be_probabilities(outputs):
        return
    source = outputs.grad_fn
    while source is not None and source.name().startswith(("ToCopy", "View")):
        source = source.next_functions[0][0]
    sums = outputs.detach().float().sum(1)
    squashed = source is not None and source.name().startswith(SQUASHING)
    if squashed or torch.allclose(sums, torch.ones_like(sums), rtol=0, atol=1e-5):
        raise InputError(
            f"The {model} model returns probabilities, and mce needs logits. "
            "Remove the softmax or sigmoid at its end."
        )
