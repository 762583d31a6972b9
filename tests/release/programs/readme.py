import torch
from torch import nn
from torch.utils.data import TensorDataset

import mce


def data(n, agreement):  # the label is an XOR; the last input is a shortcut to it
    x = torch.randn(n, 2)
    y = (x[:, 0] * x[:, 1] > 0).long()
    shortcut = torch.where(torch.rand(n) < agreement, y, 1 - y)
    return TensorDataset(torch.cat([x, 4.0 * shortcut[:, None] - 2], 1), y)


high = nn.Sequential(nn.Linear(3, 64), nn.ReLU(), nn.Linear(64, 2))
trainer = mce.Trainer(high, low=nn.Linear(3, 2), max_steps=200).fit(data(2000, 0.95))
print(trainer.evaluate(data(2000, 0.5))["accuracy"])  # where the shortcut is useless
