from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

from mce import InputError, MCELoss
from mce.methods.mce import ConstantArgminLoss

GOLDEN = sorted(Path(__file__).with_name("golden").glob("*.npz"))
seeds = st.integers(0, 10_000)


def batch(seed, count=60, classes=3, signal=1.0):
    rng = torch.Generator().manual_seed(seed)
    labels = torch.arange(count) % classes
    noise = torch.randn(2, count, classes, generator=rng, dtype=torch.float64)
    high, low = noise + torch.eye(classes)[labels] * torch.tensor([signal, 0.5])[:, None, None]
    return high, low, labels, 0.5 + torch.rand(count, generator=rng, dtype=torch.float64)


def run(loss, high, low, labels, weights=None):
    high, low = high.clone().requires_grad_(), low.clone().requires_grad_()
    value = loss(high, low, labels, weights)
    value.backward()
    return value.detach(), high.grad, low.grad


def assert_same(first, second):
    for ours, theirs in zip(first, second, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-8)


def test_there_are_golden_files():
    assert len(GOLDEN) == 8


@pytest.mark.parametrize("path", GOLDEN, ids=lambda path: path.stem)
@pytest.mark.parametrize(("cls", "prefix"), [(MCELoss, ""), (ConstantArgminLoss, "no_bp_")])
def test_golden(path, cls, prefix):
    g = {name: torch.tensor(array) for name, array in np.load(path).items()}
    loss = cls(len(g["log_prior"]), float(g["w"]), float(g["alpha"]), g["log_prior"])
    value, *gradients = run(loss, g["high_logits"], g["low_logits"], g["labels"], g["weights"])
    assert abs(value - g["loss"]) < 1e-9
    for ours, name in zip(gradients, ("grad_high", "grad_low"), strict=True):
        assert (ours - g[prefix + name]).norm() < 1e-6 * g[prefix + name].norm()
    assert loss.failures == 0


@pytest.mark.parametrize("path", GOLDEN, ids=lambda path: path.stem)
def test_golden_by_conjugate_gradients(path, monkeypatch):
    monkeypatch.setattr("mce.core.classifier.MOST_DENSE", 0)
    test_golden(path, MCELoss, "")


@pytest.mark.parametrize("diagonal", [False, True])
def test_many_classes_match_finite_differences_and_single_precision(diagonal):
    high, low, labels, weights = batch(0, count=150, classes=30, signal=2)
    labels = labels.clamp(1)  # one class is absent
    loss = MCELoss(30, diagonal=diagonal)
    _, *exact = run(loss, high, low, labels, weights)
    shift = 1e-4 * batch(1, count=150, classes=30)[0]
    up, down = (loss(high + s, low - s, labels, weights) for s in (shift, -shift))
    assert (up - down).item() / 2 == pytest.approx(
        ((exact[0] - exact[1]) * shift).sum().item(), 1e-5
    )
    single = run(MCELoss(30, diagonal=diagonal), high.float(), low.float(), labels, weights)[1]
    assert (single - exact[0]).norm() < 1e-4 * exact[0].norm() and loss.failures == 0


def test_a_backward_solve_that_falls_short_is_counted(monkeypatch):
    high, low, labels, _ = batch(0, count=150, classes=30)
    value = (loss := MCELoss(30))(high.requires_grad_(), low, labels)
    monkeypatch.setattr("mce.core.curvature.MOST_PRODUCTS", 1)
    with pytest.warns(RuntimeWarning, match="did not converge"):
        value.backward()
    assert loss.failures == 1


def test_a_diagonal_classifier_is_scipys_optimum():
    logits, _, labels, _ = batch(2, classes=4)
    x = logits.log_softmax(1).numpy()

    def objective(theta):
        log_probs = special.log_softmax(x + x * theta[:4] + theta[4:], axis=1)
        return -log_probs[np.arange(60), labels].mean() + 0.002 * np.linalg.norm(theta[:4])

    best = optimize.minimize(objective, np.full(8, 0.1), jac="3-point", tol=1e-10).fun
    fit, _ = MCELoss(4, diagonal=True).fit(logits, logits, labels, torch.ones(60).double() / 60)
    assert objective(fit.params.flatten().numpy()) == pytest.approx(best, abs=1e-9)


def test_matches_a_scipy_solve():
    high, low, labels, weights = (part.numpy() for part in batch(1, classes=4))
    prior, alpha, w = np.log([0.1, 0.2, 0.3, 0.4]), 0.01, 0.3

    def cross_entropy(scores):
        log_probs = special.log_softmax(scores + prior, axis=1)
        return -np.average(log_probs[np.arange(len(labels)), labels], weights=weights)

    def classified(logits):
        x = special.log_softmax(logits, axis=1)

        def z(theta):
            return x + x @ theta[:16].reshape(4, 4) + theta[16:]

        def objective(theta):
            return cross_entropy(z(theta)) + alpha * np.linalg.norm(theta[:16])

        found = optimize.minimize(objective, np.full(20, 0.1), jac="3-point", tol=1e-10)
        return z(found.x)

    f_high, f_low = classified(high), classified(low)
    expected = cross_entropy(f_high + f_low) + w * cross_entropy(f_low)
    ours = MCELoss(4, w, alpha, torch.tensor(prior))(*batch(1, classes=4))
    assert ours.item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("signal", "alpha", "absent", "kink"),
    [
        (1, 0.002, False, False),
        (1, 0.002, True, False),
        (1, 5.0, False, True),
        (8, 0.05, False, True),
    ],
    ids=["smooth", "absent class", "large alpha", "separable"],
)
def test_gradient_by_finite_differences(signal, alpha, absent, kink):
    high, low, labels, weights = batch(2, count=18, signal=signal)
    labels = labels % 2 if absent else labels
    loss = MCELoss(3, alpha=alpha, log_prior=torch.tensor([0.2, 0.3, 0.5]).log())
    inputs = high.requires_grad_(), low.requires_grad_()
    assert torch.autograd.gradcheck(
        lambda h, lo: loss(h, lo, labels, weights), inputs, atol=1e-7, nondet_tol=1e-7
    )
    assert loss.status[0].at_kink == kink


@given(seeds)
def test_the_order_of_examples_changes_nothing(seed):
    parts = batch(seed)
    order = torch.randperm(60, generator=torch.Generator().manual_seed(seed))
    value, high, low = run(MCELoss(3), *parts)
    assert_same(run(MCELoss(3), *(p[order] for p in parts)), (value, high[order], low[order]))


@given(seeds, st.floats(-100, 100))
def test_a_shift_of_the_logits_changes_nothing(seed, shift):
    high, low, labels, weights = batch(seed)
    moved = high + shift * weights[:, None], low - shift
    assert_same(run(MCELoss(3), *moved, labels), run(MCELoss(3), high, low, labels))


@given(seeds, st.sampled_from([0.0, 1.0, 8.0]), st.sampled_from([1.0, 8.0]), st.floats(0.01, 100))
def test_the_warm_start_changes_nothing(seed, signal_before, signal, scale):
    warm = MCELoss(3)
    high, low, labels, _ = batch(seed + 1, signal=signal_before)
    warm(high * scale, low * scale, labels % (2 + seed % 2))
    assert_same(
        run(warm, *batch(seed, signal=signal)), run(MCELoss(3), *batch(seed, signal=signal))
    )


def test_a_weight_counts_like_copies_and_zero_like_none():
    high, low, labels, _ = batch(3)
    weights = torch.ones(60).double()
    weights[:6], weights[labels == 2] = 2, 0
    rows = torch.arange(60).repeat_interleave(weights.long())
    copied = MCELoss(3)(high[rows], low[rows], labels[rows])
    torch.testing.assert_close(MCELoss(3)(high, low, labels, weights), copied)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize(
    ("count", "classes", "signal"), [(300, 3, 1), (300, 10, 4), (30, 10, 0), (9, 3, 20)]
)
def test_huge_logits_in_any_precision_converge(dtype, count, classes, signal):
    high, low, labels, _ = batch(4, count, classes, signal)
    high, low = ((part / part.abs().max() * 1e4).to(dtype) for part in (high, low))
    loss = MCELoss(classes)
    with torch.autocast("cpu", torch.bfloat16):
        found = run(loss, high, low, labels)
    assert all(part.isfinite().all() for part in found)
    assert loss.failures == 0
    exact = MCELoss(classes)(high.double(), low.double(), labels)
    assert found[0].item() == pytest.approx(exact.item(), abs=1e-6)


def test_a_batch_of_one_class_has_no_loss():
    high, low, labels, _ = batch(5)
    value, gradient, _ = run(MCELoss(3), high, low, labels * 0)
    assert value == 0 and not gradient.any()


def test_a_solve_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr("mce.core.solve.MAX_ITERATIONS", 1)
    loss = MCELoss(3)
    with pytest.warns(RuntimeWarning, match="did not converge"):
        loss(*batch(6))
    assert (loss.solves, loss.failures) == (2, 2)
    assert not loss.status[0].converged


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda h, lo, y: MCELoss(3, w=-1), "w must be zero or more"),
        (lambda h, lo, y: MCELoss(3, alpha=0), "alpha must be above zero"),
        (lambda h, lo, y: MCELoss(1001), "2 to 1,000 classes"),
        (lambda h, lo, y: MCELoss(3, log_prior=torch.tensor([0.5, 0.5, 0]).log()), "no examples"),
        (lambda h, lo, y: MCELoss(4)(h, lo, y), "must have shape"),
        (lambda h, lo, y: MCELoss(3)(h, lo, y + 1), "label 3 is out of range"),
        (lambda h, lo, y: MCELoss(3)(h, lo, y.float()), "integer class numbers"),
        (lambda h, lo, y: MCELoss(3)(h, lo / 0, y), "low_logits holds non-finite"),
        (lambda h, lo, y: MCELoss(3)(h, lo, y, -torch.ones(60)), "non-negative"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call(*batch(7)[:3])
