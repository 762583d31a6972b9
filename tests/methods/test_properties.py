"""The property that defines each method. `mce` and `no-bp` also have golden files."""

import pytest
import torch
import torch.nn.functional as F

from mce import InputError, Trainer
from mce.methods import get_method
from mce.methods.base import Outputs, Targets
from tests.toy import ToyData, flat, models

PRIOR = torch.tensor([0.2, 0.3, 0.5]).double().log()


def build(name, **settings):
    torch.manual_seed(1)
    cls = get_method(name)
    return cls(cls.Config.parse(settings), PRIOR, 4).double()


@pytest.fixture
def case():
    torch.manual_seed(0)
    high, low, features = (torch.randn(40, n).double().requires_grad_() for n in (3, 3, 4))
    labels, bias = torch.arange(40) % 3, torch.randn(40, 3).double().log_softmax(1)
    return Outputs(high, low, features), Targets(
        torch.arange(40), labels, torch.ones(40), None, bias
    )


def gradients(loss, outputs):
    return torch.autograd.grad(loss, outputs[:2], retain_graph=True)


def test_none_never_runs_the_low_model():
    high, low = models()
    low.forward = None
    assert "low_accuracy" not in (
        Trainer(high, low, method="none", max_steps=2).fit(ToyData()).evaluate(ToyData())
    )


def test_mce_ignores_the_shortcut_that_none_takes():
    scores = {}
    for method in ("mce", "none"):
        fitted = Trainer(*models(), method=method, max_steps=150, check_every=150, lr=0.05)
        scores[method] = fitted.fit(ToyData(400, 0.95)).evaluate(ToyData(1000, 0.5, seed=1))
    assert scores["mce"]["accuracy"] > scores["none"]["accuracy"] + 0.05
    assert scores["mce"]["low_accuracy"] < 0.6


def test_no_ci_is_equation_one(case):
    (high, low, _), targets = case
    high, low = high.log_softmax(1), low.log_softmax(1)
    expected = F.cross_entropy(high + low + PRIOR, targets.labels)
    expected += 0.7 * F.cross_entropy(low + PRIOR, targets.labels)
    torch.testing.assert_close(build("no-ci", w=0.7).loss(*case), expected)


def test_no_bp_has_the_loss_of_mce_and_another_gradient(case):
    full, constant = build("mce").loss(*case), build("no-bp").loss(*case)
    torch.testing.assert_close(full, constant)
    assert not torch.allclose(
        gradients(full, case[0])[0], gradients(constant, case[0])[0], atol=1e-4
    )


def test_adversaries_minimise_what_the_read_model_maximises(case):
    outputs, targets = case
    method = build("adversary", adversary_weight=0.3)
    loss, plain = method.loss(*case), build("no-ci").loss(*case)
    one_hot = F.one_hot(targets.labels)
    for index, adversary in enumerate((method.reads_high, method.reads_low)):
        guess = adversary(torch.cat([outputs[index].log_softmax(1), one_hot], 1))
        own = F.cross_entropy(guess, outputs[1 - index].softmax(1).detach())
        to_model, to_adversary = torch.autograd.grad(own, [outputs[index], adversary.weight])
        # Nothing else is added, so no gradient reaches the model that supplies the target.
        expected = gradients(plain, outputs)[index] - 0.3 * to_model
        torch.testing.assert_close(gradients(loss, outputs)[index], expected)
        (found,) = torch.autograd.grad(loss, adversary.weight, retain_graph=True)
        torch.testing.assert_close(found, to_adversary)


def test_the_adversary_weight_has_no_default():
    with pytest.raises(InputError, match="adversary_weight has no default"):
        Trainer(*models(), method="adversary")


def test_bias_product(case):
    outputs, targets = case
    expected = F.cross_entropy(outputs.high.log_softmax(1) + targets.bias, targets.labels)
    torch.testing.assert_close(build("pretrained-bias").loss(*case), expected)


def test_learned_mixin(case):
    outputs, targets = case
    method = build("pretrained-bias", combine="learned-mixin", entropy_weight=0.24)
    mixed = F.softplus(method.gate(outputs.features)) * targets.bias
    entropy = torch.distributions.Categorical(logits=mixed).entropy().mean()
    expected = F.cross_entropy(outputs.high + mixed, targets.labels) + 0.24 * entropy
    ours = method.loss(*case)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(x, outputs.features) for x in (ours, expected))
    )


def test_pretrained_bias_asks_for_the_bias():
    pairs = [item[:2] for item in ToyData()]
    with pytest.raises(InputError, match="needs a bias model"):
        Trainer(*models(), method="pretrained-bias").fit(pairs)


def test_frozen_low_trains_one_model_and_then_the_other():
    high, low = models()
    seen = {0: (flat(high), flat(low))}

    def note(step, history):
        seen[step] = flat(high), flat(low)

    Trainer(high, low, method="frozen-low", max_steps=5).fit(ToyData(), callback=note)
    unchanged = [[torch.equal(seen[s][i], seen[s + 5][i]) for i in (0, 1)] for s in (0, 5)]
    assert unchanged == [[True, False], [False, True]]


def test_same_capacity_pairs_the_high_model_with_its_like():
    high, low = models()
    before = flat(low)
    fitted = Trainer(high, low, method="same-capacity", max_steps=100, check_every=100, lr=0.05)
    fitted.fit(ToyData(agreement=0.5))
    assert torch.equal(before, flat(low))
    # No linear model could score this on an XOR.
    assert fitted.evaluate(ToyData(agreement=0.5, seed=1))["low_accuracy"] > 0.7
