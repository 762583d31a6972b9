"""The batched solve, against the double-precision one that is held to finite differences."""

import pytest
import torch

from mce import MCELoss
from mce.core import loss as loss_module
from mce.core import paired
from mce.methods.mce import ConstantArgminLoss


def batch(classes, seed, scale=1.0, device="cpu"):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(40 * classes) % classes
    noise = torch.randn(2, len(labels), classes, generator=generator)
    high, low = scale * (noise + torch.eye(classes)[labels] * torch.tensor([[[2.0]], [[1.0]]]))
    weights = torch.rand(len(labels), generator=generator) + 0.2
    return [part.to(device) for part in (high, low, labels, weights)]


def step(loss, high, low, *rest):
    logits = [part.clone().requires_grad_() for part in (high, low)]
    value = loss(*logits, *rest)
    value.backward()
    return value.item(), torch.cat([part.grad for part in logits]).double()


@pytest.fixture
def pairs(monkeypatch):
    """What `fit_pair` has returned."""
    found = []

    def fit_pair(*arguments):
        found.append(paired.fit_pair(*arguments))
        return found[-1]

    monkeypatch.setattr(loss_module, "fit_pair", fit_pair)
    return found


def check_second_step(cls, first, second):
    classes = first[0].shape[1]
    quick, exact = (cls(classes, log_prior=torch.linspace(0, 1, classes)) for _ in range(2))
    step(quick, *first)
    value, gradient = step(quick, *second)
    expected, slope = step(exact, second[0].double(), second[1].double(), *second[2:])
    assert value == pytest.approx(expected, rel=1e-6)
    assert (gradient - slope).norm() < 2e-6 * slope.norm()
    for ours, theirs in zip(quick.warm_starts, exact.warm_starts, strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-5)
    assert (quick.solves, quick.failures) == (4, 0)


@pytest.mark.parametrize("cls", [MCELoss, ConstantArgminLoss])
@pytest.mark.parametrize("classes", [2, 3, 4, 9, 10, 20])
def test_a_usual_step_is_as_exact_as_the_general_solve(pairs, cls, classes):
    check_second_step(cls, batch(classes, 0), batch(classes, 1))
    assert len(pairs) == 1 and pairs[0] is not None


def test_it_is_the_same_when_numbers_are_read_as_seldom_as_on_a_gpu(pairs, monkeypatch):
    monkeypatch.setattr(paired, "_may_read", lambda _, count: count % paired.BETWEEN_READS == 0)
    check_second_step(MCELoss, batch(10, 0), batch(10, 1))
    assert pairs[0].status.iterations % paired.BETWEEN_READS == 0


@pytest.mark.gpu
def test_on_a_gpu(pairs):
    check_second_step(MCELoss, batch(10, 0, device="cuda"), batch(10, 1, device="cuda"))
    assert pairs[0].params.is_cuda


@pytest.mark.parametrize("case", ["absent class", "kink", "saturated"])
def test_an_unusual_step_is_left_to_the_general_solve(pairs, case):
    high, low, labels, weights = batch(4, 1, scale=1000.0 if case == "saturated" else 1.0)
    if case == "absent class":
        labels = labels.clamp(max=2)
    if case == "kink":
        low = 1e-4 * low
    check_second_step(MCELoss, batch(4, 0), (high, low, labels, weights))
    assert pairs == [None]


def test_a_step_with_no_gradient_to_pass_on_gives_zeros(pairs):
    loss, (high, *rest) = MCELoss(3), batch(3, 0)
    loss(high, *rest)
    (0 * loss(high.requires_grad_(), *rest)).backward()
    assert pairs[0] is not None and not high.grad.any() and not loss.failures
