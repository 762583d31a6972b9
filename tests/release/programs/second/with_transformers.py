"""MCE with the transformers `Trainer`. The lines marked `# mce` are new or changed."""

import tempfile

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, StackDataset
from transformers import Trainer, TrainingArguments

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


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.high = nn.Sequential(nn.Linear(3, 64), nn.ReLU(), nn.Linear(64, 2))
        self.low = nn.Linear(3, 2)  # mce
        self.head = mce.MCEHead(num_classes=2, log_prior=sampler.log_prior)  # mce

    def forward(self, x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.high(x)
        loss = self.head(logits, self.low(x), labels)  # mce
        return loss, logits if self.training else self.head.predict(logits)  # mce


class StratifiedTrainer(Trainer):  # mce
    def get_train_dataloader(self) -> DataLoader:  # mce
        return DataLoader(self.train_dataset, batch_sampler=sampler)  # mce


model = Classifier()
with tempfile.TemporaryDirectory() as out:
    arguments = TrainingArguments(
        out,
        num_train_epochs=50,
        lr_scheduler_type="constant",
        max_grad_norm=0,
        per_device_eval_batch_size=512,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = StratifiedTrainer(  # mce
        model,
        arguments,
        train_dataset=StackDataset(x=train_x, labels=train_y),
        optimizers=(torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9), None),
    )
    trainer.train()
    probabilities = trainer.predict(StackDataset(x=test_x, labels=test_y)).predictions
print(f"accuracy {(probabilities.argmax(1) == test_y.numpy()).mean():.4f}")
