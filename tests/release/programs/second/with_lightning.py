"""MCE with Lightning. The lines marked `# mce` are new or changed."""

import lightning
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
sampler = mce.StratifiedBatchSampler(train_y, batch_size=512)  # mce


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.high = nn.Sequential(nn.Linear(3, 64), nn.ReLU(), nn.Linear(64, 2))
        self.low = nn.Linear(3, 2)  # mce
        self.head = mce.MCEHead(num_classes=2, log_prior=sampler.log_prior)  # mce

    def forward(self, x: Tensor) -> Tensor:
        return self.head.predict(self.high(x))  # mce

    def training_step(self, batch: list[Tensor]) -> Tensor:
        x, y = batch
        return self.head(self.high(x), self.low(x), y)  # mce

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.9)


model = Classifier()
loader = DataLoader(TensorDataset(train_x, train_y), batch_sampler=sampler)  # mce
trainer = lightning.Trainer(
    max_epochs=50,
    use_distributed_sampler=False,  # mce
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
trainer.fit(model, loader)

with torch.no_grad():
    probabilities = model.eval()(test_x)
print(f"accuracy {(probabilities.argmax(1) == test_y).float().mean():.4f}")
