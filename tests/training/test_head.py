"""`MCEHead` and `StratifiedBatchSampler` in one's own loop. test_parallel.py has them under DDP."""

import copy
import warnings

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.optim import swa_utils
from torch.utils.data import DataLoader
from transformers import BertConfig, BertModel, BertPreTrainedModel

from mce import InputError, MCEHead, MCELoss, StratifiedBatchSampler, Trainer
from tests.toy import ToyData, flat, models


def batch(size=90, classes=3, seed=0):
    """Logits whose argmax is mostly the class after the label."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(size) % classes
    high, low = torch.randn(2, size, classes, generator=generator)
    high += 2 * torch.eye(classes)[(labels + 1) % classes]
    return high.requires_grad_(), low.requires_grad_(), labels


def trained(**settings):
    head = MCEHead(3, **settings)
    head(*batch())
    return head


def assert_same_state(head, state):
    torch.testing.assert_close(dict(head.state_dict()), dict(state), rtol=0, atol=0)


def test_with_an_oversampled_class_the_loop_trains_the_trainers_weights():
    data = ToyData(640, shares=(0.97, 0.03))
    ours, theirs = models(), models()
    Trainer(*theirs, batch_size=64, max_steps=20, progress=False).fit(data)

    sampler = StratifiedBatchSampler(data.labels, 64)
    head = MCEHead(2, log_prior=sampler.log_prior)
    optimizer = torch.optim.SGD(nn.ModuleList(ours).parameters(), lr=0.01, momentum=0.9)
    for _ in range(2):
        for x, y, _ in DataLoader(data, batch_sampler=sampler):
            assert y.sum() == 4
            optimizer.zero_grad()
            head(ours[0](x), ours[1](x), y).backward()
            optimizer.step()
    torch.testing.assert_close(flat(*ours), flat(*theirs))
    assert head.predict(ours[0](data.inputs))[:, 1].mean().item() == pytest.approx(0.03, abs=0.01)


def test_it_predicts_with_the_optimal_classifier():
    high, _, labels = batch()
    x = high.detach().double().log_softmax(1)
    layer = nn.Linear(3, 3).double()
    optimizer = torch.optim.LBFGS(layer.parameters(), max_iter=500, line_search_fn="strong_wolfe")

    def objective():
        optimizer.zero_grad()
        value = nn.functional.cross_entropy(x + layer(x), labels) + 0.002 * layer.weight.norm()
        value.backward()
        return value

    optimizer.step(objective)
    expected = (x + layer(x)).softmax(1).float()
    torch.testing.assert_close(trained().predict(high), expected, atol=1e-3, rtol=0)


def test_it_forgets_the_logits_of_an_earlier_model():
    head, fresh = MCEHead(3, fit_examples=400), MCEHead(3)
    high, low, labels = batch(300)
    for _ in range(3):
        head(-high, low, labels)
    for each in (head, fresh):
        each(high, low, labels)
    torch.testing.assert_close(head.predict(high), fresh.predict(high))


def test_ignored_examples_change_nothing():
    high, low, labels = batch()
    ignored = torch.arange(90) % 7 == 0
    head, without = MCEHead(3), MCEHead(3)
    found = head(high.where(~ignored[:, None], torch.nan), low, labels.masked_fill(ignored, -100))
    kept = (high[~ignored], low[~ignored], labels[~ignored])
    expected = MCELoss(3)(*kept)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(v, (high, low)) for v in (found, expected)))

    without(*kept)
    nothing = head(high, low, torch.full((90,), -100))
    assert nothing == 0 and not torch.autograd.grad(nothing, high)[0].any()
    assert_same_state(head, without.state_dict())


@pytest.mark.parametrize("mode", ["eval", "no_grad", "inference_mode"])
def test_validation_changes_nothing_and_does_not_fit_its_own_labels(mode):
    head, untouched = trained(), trained()
    high, low, labels = batch(seed=1)
    head.train(mode != "eval")
    with getattr(torch, mode, torch.enable_grad)():
        right, wrong = head(high, low, labels), head(high, low, (labels + 1) % 3)
        singly = [head(high[[i]], low[[i]], labels[[i]]) for i in range(90)]
    assert wrong > 2 * right
    torch.testing.assert_close(torch.stack(singly).mean(), right)
    assert torch.equal(head.train()(high, low, labels), untouched(high, low, labels))
    assert_same_state(head, untouched.state_dict())


def test_a_fresh_head_predicts_and_trains_on_from_the_state_dict():
    head = trained(alpha=0.1, log_prior=torch.tensor([0.6, 0.3, 0.1]).log())
    state = safetensors.torch.load(safetensors.torch.save(head.state_dict()))
    high, low, labels = batch(seed=1)
    for alpha in (0.002, 0.1):
        fresh = MCEHead(3, alpha=alpha)
        fresh.load_state_dict(state)
        assert torch.equal(fresh.predict(high), head.predict(high))
    torch.testing.assert_close(fresh(high, low, labels), head(high, low, labels))
    torch.testing.assert_close(fresh.predict(high), head.predict(high))


def test_half_precision_and_autocast_leave_the_state_whole():
    head = trained(log_prior=torch.tensor([0.6, 0.3, 0.1]).log())
    state = copy.deepcopy(head.state_dict())
    nn.Sequential(head).half().to(torch.bfloat16).double()
    assert_same_state(head, state)

    high, low, labels = batch(seed=1)
    high, low, plain = high.bfloat16(), low.bfloat16(), copy.deepcopy(head)
    with torch.autocast("cpu", torch.bfloat16):
        found = head(high, low, labels), head.predict(high)
    expected = plain(high.float(), low.float(), labels), plain.predict(high.float())
    torch.testing.assert_close(found, expected)


@pytest.mark.filterwarnings("ignore:.*too small")
def test_a_class_is_predicted_once_any_recent_batch_has_held_it():
    high, low, labels = batch()
    head = MCEHead(3)
    for rows in (labels == 0, labels == 1, [0]):
        loss = head(high[rows], low[rows], labels[rows])
        assert loss.isfinite() and torch.autograd.grad(loss, high)[0].isfinite().all()
    assert not head.predict(high)[:, 2].any()
    head(high[labels == 2], low[labels == 2], labels[labels == 2])
    assert (head.predict(high).argmax(1) == labels).double().mean() > 0.8


def test_under_sigmoids_the_mean_prediction_is_the_mean_score():
    high, low, labels = batch()
    scores = torch.eye(3)[labels] * torch.tensor([1, 0.6, 0.3])
    head = MCEHead(3, log_prior=scores.mean(0).logit(), likelihood="sigmoid")
    head(high, low, scores)
    torch.testing.assert_close(head.predict(high).mean(0), scores.mean(0))


def test_a_model_that_holds_the_head_can_be_exported():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.head = trained()

        def forward(self, logits):
            return self.head.predict(logits)

    logits = batch()[0].detach()
    program = torch.export.export(Model().eval(), (logits,))
    torch.testing.assert_close(program.module()(logits), trained().predict(logits))


def test_from_pretrained_gives_a_new_head_or_the_saved_one(tmp_path):
    prior = [-0.5, -1.5, -2.0]

    class Model(BertPreTrainedModel):
        def __init__(self, config):
            super().__init__(config)
            self.bert, self.head = BertModel(config), MCEHead(3, log_prior=prior)
            self.post_init()

    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1}
    BertModel(BertConfig(vocab_size=4, num_hidden_layers=1, **sizes)).save_pretrained(tmp_path)
    model = Model.from_pretrained(tmp_path)
    assert_same_state(model.head, MCEHead(3, log_prior=prior).state_dict())
    model.train().head(*batch())
    model.save_pretrained(tmp_path)
    loaded = Model.from_pretrained(tmp_path, dtype=torch.bfloat16)
    assert_same_state(loaded.head, trained(log_prior=prior).state_dict())


class Ensemble(nn.Module):
    def __init__(self):
        super().__init__()
        (self.high, self.low), self.head = models(), MCEHead(2)

    def accuracy(self, data):
        predicted = self.head.predict(self.high(data.inputs)).argmax(1)
        return (predicted == data.labels).float().mean().item()


def test_it_survives_weight_averaging():
    """The oracle is a new head that is fitted to the averaged models."""
    model, data, fair = Ensemble(), ToyData(1000), ToyData(1000, 0.5, seed=1)
    ema = {"multi_avg_fn": swa_utils.get_ema_multi_avg_fn(0.9)}
    kinds = [{}, {"use_buffers": True}, {"use_buffers": True, **ema}]
    averages = [swa_utils.AveragedModel(model, **kind) for kind in kinds]
    optimizer = torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9)
    for step in range(100):
        rows = torch.randperm(1000)[:250]
        optimizer.zero_grad()
        x, y = data.inputs[rows], data.labels[rows]
        model.head(model.high(x), model.low(x), y).backward()
        optimizer.step()
        for average in averages if step >= 50 else ():
            average.update_parameters(model)
    for average in averages:
        averaged, loaded = average.module.eval(), Ensemble()
        loaded.load_state_dict(averaged.state_dict())
        found = averaged.accuracy(fair)
        assert found == loaded.accuracy(fair) > 0.75
        for head in (loaded.head, MCEHead(2)):  # the first trains on from the averaged state
            loaded.head = head
            head(loaded.high(x), loaded.low(x), y)
            assert found == pytest.approx(loaded.accuracy(fair), abs=0.03)


class OnMPS(torch.Tensor):
    """Stands in for a tensor on Apple's GPU, where nothing may be float64."""

    is_mps = True

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), keywords=None):
        result = super().__torch_function__(function, types, arguments, keywords)
        if function is torch.Tensor.cpu:
            return result.as_subclass(torch.Tensor)
        with torch._C.DisableTorchFunctionSubclass():
            assert not isinstance(result, cls) or result.dtype != torch.float64
        return result


def test_it_puts_no_float64_on_mps():
    head, plain = MCEHead(3, log_prior=[-1.0, -1.0, -2.0]), MCEHead(3, log_prior=[-1.0, -1.0, -2.0])
    assert {buffer.dtype for buffer in head.buffers()} == {torch.float32}
    tensors = batch()
    on_mps = [tensor.as_subclass(OnMPS) for tensor in tensors]
    found, expected = head(*on_mps), plain(*tensors)
    torch.testing.assert_close(*(torch.autograd.grad(v, tensors[0]) for v in (found, expected)))
    assert torch.equal(head.predict(on_mps[0]), plain.predict(tensors[0]))
    assert head.eval()(*on_mps) == plain.eval()(*tensors)


def test_many_classes_get_safe_defaults_and_a_state_with_the_papers_still_loads():
    tensors = batch(300, classes=30)
    with warnings.catch_warnings(action="error"):
        found = MCEHead(30)(*tensors)
    torch.testing.assert_close(found, MCELoss(30, alpha=0.5, diagonal=True)(*tensors))

    papers, head = MCEHead(30, alpha=0.002, diagonal=False), MCEHead(30)
    with pytest.warns(RuntimeWarning):
        papers(*tensors)
    kinds = {"classifiers": torch.float64, "log_prior": torch.float64, "has_prior": torch.bool}
    kinds |= dict.fromkeys(["seen", "fitted_at", "recent_labels"], torch.long)
    head.load_state_dict({k: v.to(kinds.get(k, v.dtype)) for k, v in papers.state_dict().items()})
    assert torch.equal(head.predict(tensors[0]), papers.predict(tensors[0]))
    torch.testing.assert_close(head(*tensors), papers(*tensors), rtol=0, atol=1e-3)


def test_without_a_prior_unequal_classes_give_their_own():
    high, low, labels = batch()
    labels = labels.where(torch.arange(90) < 15, 0)
    expected = MCELoss(3, log_prior=torch.tensor([80.0, 5, 5]).log())(high, low, labels)
    torch.testing.assert_close(MCEHead(3)(high, low, labels), expected)


def test_it_warns_of_what_would_go_wrong_unseen():
    high = batch()[0]
    with pytest.warns(RuntimeWarning, match="no training batch"):
        MCEHead(3).predict(high)
    with pytest.warns(RuntimeWarning, match="batch of 9 is too small"):
        MCEHead(3)(*batch(9))
    with pytest.warns(RuntimeWarning, match="30 classes"):
        MCEHead(30, alpha=0.002)(*batch(classes=30))
    with warnings.catch_warnings(action="error"):
        trained()(*batch(9))  # an epoch's last batch


def test_each_epoch_has_a_new_order_that_set_epoch_brings_back():
    labels = np.repeat([0, 2, -100], [60, 20, 7])
    sampler = StratifiedBatchSampler(labels, 20, seed=1)
    first, second = list(sampler), list(sampler)
    assert len(first) == len(sampler) == 4 and first != second
    assert sorted(np.concatenate(first)) == sorted(np.concatenate(second)) == list(range(80))
    assert all((labels[rows] == 2).sum() == 5 for rows in first + second)

    resumed = StratifiedBatchSampler(labels.tolist(), 20, seed=1)
    DataLoader(labels, batch_sampler=resumed).batch_sampler.sampler.set_epoch(1)  # as Lightning
    assert list(resumed) == second
    resumed.batch_sampler.set_epoch(0)  # as transformers
    assert list(resumed) == first
    assert list(StratifiedBatchSampler(labels, 20, seed=2)) != first


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: StratifiedBatchSampler(["cat", "dog"], 2), "whole class numbers"),
        (lambda: StratifiedBatchSampler([], 2), "at least one label"),
        (lambda: StratifiedBatchSampler([-1, 1], 2), "class number from 0"),
        (lambda: StratifiedBatchSampler([0, 1, 2], 2), "holds all 3 classes"),
        (lambda: MCEHead(4)(*batch()), r"must have shape \(90, 4\)"),
        (lambda: MCEHead(3)(*batch()[:2], [0] * 90), "labels must be a tensor"),
        (lambda: MCEHead(3)(*batch()[:2], batch()[2] - 1), "label -1 is out of range"),
        (lambda: MCEHead(3)(batch()[0].softmax(1), *batch()[1:]), "returns probabilities"),
        (lambda: trained().predict(torch.zeros(3)), r"shape \(examples, 3\)"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
