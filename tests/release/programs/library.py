"""Every member and keyword of `mce.Trainer` and `mce.MCELoss` in docs/trainer.md."""

import math

import torch
from torch import nn
from torch.utils.data import TensorDataset

import mce


def wave(*shape, phase=0.0):
    """Fixed numbers that owe nothing to a random generator."""
    return (torch.arange(math.prod(shape)).double() ** 2 + phase).sin().float().view(shape)


def points(count=120, phase=0.0):
    inputs = wave(count, 3, phase=phase)
    return TensorDataset(inputs, (inputs[:, 0] + inputs[:, 1] * inputs[:, 2] > 0).long())


def models(classes=2):
    high = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, classes))
    low = nn.Linear(3, classes)
    for phase, parameter in enumerate([*high.parameters(), *low.parameters()]):
        parameter.data = wave(*parameter.shape, phase=phase) / 2
    return high, low


def trainer(checkpoint_dir=None):
    return mce.Trainer(
        *models(),
        method="mce",
        seed=3,
        batch_size=40,
        max_steps=12,
        lr=0.05,
        w=0.3,
        check_every=4,
        checkpoint_every=4,
        optimizer="adam",
        device="cpu",
        checkpoint_dir=checkpoint_dir,
        progress=False,
    )


def results(fitted):
    held_out = points(30, phase=1.0)
    return {"predicted": fitted.predict(held_out).tolist(), "scores": fitted.evaluate(held_out)}


def with_own_parts():
    data = points()
    fitted = mce.Trainer(
        *models(),
        batch_size=40,
        max_steps=4,
        check_every=2,
        prune=0.01,
        optimizer=lambda parameters: torch.optim.SGD(parameters, lr=0.1),
        scheduler=lambda optimizer: torch.optim.lr_scheduler.StepLR(optimizer, 2),
        collate_fn=torch.stack,
        loader_workers=0,
        progress=False,
    ).fit(data, {"dev": points(30, phase=2.0)}, labels=data.tensors[1])
    return {
        "prune": [fitted.prune, fitted.prune_by_rule(data), fitted.prune],
        "history": fitted.history,
        "summary": fitted.summary,
        **results(fitted),
    }


def with_groups_and_bias():
    bias = torch.tensor([[0.8, 0.2], [0.2, 0.8]]).log()
    items = [
        (inputs, label, {"group": index % 2, "bias": bias[index % 2]})
        for index, (inputs, label) in enumerate(points())
    ]
    found = {}
    for method in ("pretrained-bias", "group-dro"):
        fitted = mce.Trainer(models()[0], method=method, batch_size=40, max_steps=4, progress=False)
        found[method] = fitted.fit(items).evaluate(items)
    return found


def with_sigmoids():
    data = TensorDataset(wave(60, 3), (wave(60, 4, phase=1.0) > 0.5).float())
    fitted = mce.Trainer(*models(4), likelihood="sigmoid", max_steps=4, progress=False).fit(data)
    return fitted.predict(list(wave(5, 3))).tolist()


def losses():
    labels, scores = torch.arange(48) % 3, (wave(48, 3, phase=2.0) > 0).float()
    prior = torch.tensor([0.5, 0.25, 0.25]).log()
    found = []
    for loss, arguments in (
        (mce.MCELoss(3), [labels]),
        (mce.MCELoss(3, w=0.5, alpha=0.01, log_prior=prior), [labels, 1.5 + wave(48)]),
        (mce.MCELoss(num_classes=3, diagonal=True), [labels]),
        (mce.MCELoss(3, log_prior=torch.zeros(3), likelihood="sigmoid"), [scores]),
    ):
        high = wave(48, 3).requires_grad_()
        value = loss(high, wave(48, 3, phase=1.0), *arguments)
        value.backward()
        status = [[head.converged, head.at_kink, head.iterations < 100] for head in loss.status]
        found.append([value.item(), high.grad[:4].tolist(), status, loss.failures])
    return found
