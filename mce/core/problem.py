"""The inner problem of one head: a small, regularised softmax regression."""

from functools import cached_property

import torch
from torch import Tensor


def sum_zero_basis(size: int, like: Tensor) -> Tensor:
    """Helmert's orthonormal basis, size × (size − 1), of the vectors that sum to zero."""
    row = torch.arange(size, dtype=like.dtype, device=like.device)[:, None]
    column = row[1:].T
    entries = (row < column).to(like.dtype) - column * (row == column)
    return entries / (column * (column + 1)).sqrt()


class SoftmaxProblem:
    """The data term  Σ vᵢ·CE(offsetᵢ + inputsᵢ·θ·Qᵀ, yᵢ),  where the weights v sum to one.

    The last column of `inputs` is all ones, so the last row of θ is the free shift b and the
    other rows are the penalised W. A softmax ignores a constant added to every class, which
    would make the Hessian singular. θ therefore lives in the orthonormal sum-zero basis Q: that
    removes those directions exactly and leaves ‖W‖ unchanged at the optimum.

    Shapes: inputs N×D, offset N×K, labels and weights N, θ D×(K−1).
    """

    def __init__(self, inputs: Tensor, offset: Tensor, labels: Tensor, weights: Tensor) -> None:
        self.inputs, self.offset, self.labels, self.weights = inputs, offset, labels, weights
        self.basis = sum_zero_basis(offset.shape[1], offset)

    def zeros(self) -> Tensor:
        return self.offset.new_zeros(self.inputs.shape[1], self.basis.shape[1])

    def shift_only(self) -> "SoftmaxProblem":
        """The same problem with W held at zero."""
        return SoftmaxProblem(self.inputs[:, -1:], self.offset, self.labels, self.weights)

    def log_probs(self, theta: Tensor) -> Tensor:
        return torch.addmm(self.offset, self.inputs, theta @ self.basis.T).log_softmax(1)

    def value(self, log_probs: Tensor) -> Tensor:
        return -self.weights @ log_probs.gather(1, self.labels[:, None])[:, 0]

    def gradient(self, log_probs: Tensor) -> Tensor:
        residual = (log_probs.exp() - self._one_hot) * self.weights[:, None]
        return self.inputs.T @ residual @ self.basis

    def hessian(self, log_probs: Tensor) -> Tensor:
        """Σ vᵢ·(xᵢxᵢᵀ) ⊗ Qᵀ(diag pᵢ − pᵢpᵢᵀ)Q, from one product over the examples.

        diag p − ppᵀ equals Σ_{k<l} p_k·p_l·(e_k − e_l)(e_k − e_l)ᵀ. That form has no
        cancellation, so the result stays positive when the softmax saturates.
        """
        rows, size = self.inputs.shape[1], self.basis.shape[1]
        first, second = torch.triu_indices(size + 1, size + 1, 1, device=log_probs.device)
        probs = log_probs.exp().T.contiguous()
        moments = self._input_products @ (probs[first] * probs[second]).T
        between = moments.new_zeros(rows * rows, size + 1, size + 1)
        between[:, first, second] = between[:, second, first] = moments
        blocks = self.basis.T @ (between.sum(2).diag_embed() - between) @ self.basis
        return blocks.view(rows, rows, size, size).transpose(1, 2).flatten(2).flatten(0, 1)

    @cached_property
    def _one_hot(self) -> Tensor:
        return torch.zeros_like(self.offset).scatter_(1, self.labels[:, None], 1.0)

    @cached_property
    def _input_products(self) -> Tensor:
        columns = self.inputs.T.contiguous()
        return ((columns * self.weights)[:, None] * columns).flatten(0, 1)
