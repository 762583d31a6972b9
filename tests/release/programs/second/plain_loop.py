"""MCE in a plain PyTorch loop. The lines marked `# mce` are new or changed."""

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

import mce  # mce


def data(n: int, agreement: float) -> tuple[Tensor, Tensor]:
    """The label is an XOR. The last input is a shortcut to it."""
    x = torch.randn(n, 2)
    y = (x[:, 0] * x[:, 1] > 0).long()
    shortcut = torch.where(torch.rand(n) < agreement, y, 1 - y)
    return torch.cat([x, 4.0 * shortcut[:, None] - 2], 1), y


torch.manual_seed(0)
train_x, train_y = data(2000, 0.95)
test_x, test_y = data(2000, 0.5)  # here the shortcut is useless

high = nn.Sequential(nn.Linear(3, 64), nn.ReLU(), nn.Linear(64, 2))
low = nn.Linear(3, 2)  # mce
sampler = mce.StratifiedBatchSampler(train_y, batch_size=512)  # mce
head = mce.MCEHead(num_classes=2, log_prior=sampler.log_prior)  # mce
loader = DataLoader(TensorDataset(train_x, train_y), batch_sampler=sampler)  # mce
parameters = [*high.parameters(), *low.parameters()]  # mce
optimizer = torch.optim.SGD(parameters, lr=0.01, momentum=0.9)

for _ in range(50):
    for x, y in loader:
        loss = head(high(x), low(x), y)  # mce
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

high.eval()
with torch.no_grad():
    probabilities = head.predict(high(test_x))  # mce
print(f"accuracy {(probabilities.argmax(1) == test_y).float().mean():.4f}")
