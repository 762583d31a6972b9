"""The inner problem of one head: a small, regularised softmax regression."""

import functools
from typing import Protocol

import torch
from torch import Tensor

from mce.core.curvature import Operator


class Problem(Protocol):
    """A convex data term in θ. The last row of θ is the free shift, and the rest is penalised.

    `value`, `gradient` and `hessian` take the `scores` at θ, which they share.
    """

    def zeros(self) -> Tensor: ...
    def shift_only(self) -> "Problem": ...
    def scores(self, theta: Tensor) -> Tensor: ...
    def value(self, scores: Tensor, /) -> Tensor: ...
    def gradient(self, scores: Tensor, /) -> Tensor: ...
    def hessian(self, scores: Tensor, /) -> Tensor | Operator: ...


def sum_zero_basis(size: int, like: Tensor) -> Tensor:
    """Helmert's orthonormal basis, size × (size − 1), of the vectors that sum to zero."""
    row = torch.arange(size, dtype=like.dtype, device=like.device)[:, None]
    column = row[1:].T
    entries = (row < column).to(like.dtype) - column * (row == column)
    return entries / (column * (column + 1)).sqrt()


class SoftmaxProblem:
    """The data term  Σ vᵢ·CE(offsetᵢ + Q·θᵀ·inputsᵢ, yᵢ),  where the weights v sum to one.

    The last row of `inputs` is all ones, so the last row of θ is the free shift b and the
    other rows are the penalised W. A softmax ignores a constant added to every class, which
    would make the Hessian singular. θ therefore lives in the orthonormal sum-zero basis Q: that
    removes those directions exactly and leaves ‖W‖ unchanged at the optimum.

    Examples run along the last axis, which vectorises well when classes are few.
    Shapes: inputs D×N, offset K×N, labels and weights N, θ D×(K−1).
    """

    def __init__(self, inputs: Tensor, offset: Tensor, labels: Tensor, weights: Tensor) -> None:
        self.inputs, self.offset, self.labels, self.weights = inputs, offset, labels, weights
        self.basis = sum_zero_basis(len(offset), offset)

    def zeros(self) -> Tensor:
        return self.offset.new_zeros(len(self.inputs), self.basis.shape[1])

    def shift_only(self) -> "SoftmaxProblem":
        """The same problem with W held at zero."""
        return SoftmaxProblem(self.inputs[-1:], self.offset, self.labels, self.weights)

    def scores(self, theta: Tensor) -> Tensor:
        return torch.addmm(self.offset, self.basis @ theta.T, self.inputs).log_softmax(0)

    def value(self, log_probs: Tensor) -> Tensor:
        return -(self.weights @ log_probs.gather(0, self.labels[None])[0])

    def gradient(self, log_probs: Tensor) -> Tensor:
        return self._weighted_inputs @ (log_probs.exp() - self._one_hot).T @ self.basis

    def hessian(self, log_probs: Tensor) -> Tensor:
        """Σ vᵢ·(xᵢxᵢᵀ) ⊗ Qᵀ(diag pᵢ − pᵢpᵢᵀ)Q, from one product over the examples.

        diag p − ppᵀ equals Σ_{k<l} p_k·p_l·(e_k − e_l)(e_k − e_l)ᵀ. That form has no
        cancellation, so the result stays positive when the softmax saturates.
        """
        rows, classes, probs = len(self.inputs), len(log_probs), log_probs.exp()
        first, second, class_pair = _pairs(classes, probs.device)
        moments = (
            self._input_products @ (probs.index_select(0, first) * probs.index_select(0, second)).T
        )
        between = moments.index_select(1, class_pair).view(-1, classes, classes)
        between.diagonal(dim1=1, dim2=2).zero_()
        blocks = self.basis.T @ (between.sum(2).diag_embed() - between) @ self.basis
        blocks = blocks.index_select(0, _pairs(rows, probs.device)[2]).unflatten(0, (rows, rows))
        return blocks.transpose(1, 2).flatten(2).flatten(0, 1)

    @functools.cached_property
    def _one_hot(self) -> Tensor:
        return torch.zeros_like(self.offset).scatter_(0, self.labels[None], 1.0)

    @functools.cached_property
    def _weighted_inputs(self) -> Tensor:
        return self.inputs * self.weights

    @functools.cached_property
    def _input_products(self) -> Tensor:
        first, second, _ = _pairs(len(self.inputs), self.inputs.device)
        return self._weighted_inputs.index_select(0, first) * self.inputs.index_select(0, second)


@functools.cache
def _pairs(size: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The unordered pairs of `size` things, and which of them each cell of a square is."""
    first, second = torch.triu_indices(size, size, device=device)
    number = first.new_empty(size, size)
    number[first, second] = number[second, first] = torch.arange(len(first), device=device)
    return first, second, number.flatten()
