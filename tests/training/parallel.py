"""The trainings that every parallel mode must reproduce. Also the program that workers run."""

import sys
from unittest import mock

import torch
import torch.distributed as dist
from torch import nn

from mce import MCEHead, StratifiedBatchSampler, Trainer
from mce.methods import get_method, method_names
from mce.methods.base import Outputs
from mce.methods.mce import MCE
from tests.toy import AnswerData, ToyData, answer_models, flat, high_model, models, required

CASES = {method: {"method": method, **required(method)} for method in method_names()}
CASES["learned-mixin"] = {"method": "pretrained-bias", "combine": "learned-mixin"}
CASES["sigmoid"] = {"likelihood": "sigmoid"}


def train(settings, model_seed=0, device="cpu"):
    """Neither the batch nor any dataset divides evenly, and the classes are unequal."""
    soft = "likelihood" in settings
    data = AnswerData if soft else ToyData
    high, low = (answer_models if soft else models)(seed=model_seed)
    low = high_model() if get_method(settings.get("method", "mce")).twin else low
    common = {"batch_size": 67, "max_steps": 20, "check_every": 10, "lr": 0.05, "fit_examples": 101}
    fitted = Trainer(high, low, device=device, progress=False, **common | settings)
    fitted.fit(data(211) if soft else data(211, shares=(0.8, 0.2)))
    return {
        "parameters": flat(high, low),
        "predictions": fitted.predict(data(53, seed=1)),
        "metrics": fitted.evaluate(data(53, seed=1)),
        "tiny": fitted.evaluate(data(2, seed=1))["nll"],
        "nll": [point["train_nll"] for point in fitted.history],
    }


def per_shard(shards):
    """What plain DDP would compute: a separate inner solve on each worker's examples."""
    whole = MCE.loss

    def loss(self, outputs, targets):
        return sum(
            whole(
                self,
                Outputs(outputs.high[rows], outputs.low[rows]),
                targets._replace(labels=targets.labels[rows], weights=targets.weights[rows]),
            )
            / shards
            for rows in torch.arange(len(targets.labels)).tensor_split(shards)
        )

    return mock.patch.object(MCE, "loss", loss)


def batch_norm_statistics(device="cpu"):
    torch.manual_seed(0)
    high = nn.Sequential(nn.BatchNorm1d(3), high_model())
    Trainer(high, nn.Linear(3, 2), max_steps=3, batch_size=67, device=device).fit(ToyData())
    return torch.cat([high[0].running_mean, high[0].running_var]).cpu()


class OwnModel(nn.Module):
    def __init__(self, log_prior):
        super().__init__()
        self.high, self.low = models()
        self.head = MCEHead(2, log_prior=log_prior)

    def forward(self, inputs, labels):
        return self.head(self.high(inputs), self.low(inputs), labels)


def own_loop(wrap=lambda model: model, device="cpu"):
    """Shards are unequal, a class is oversampled, and in one step all but 11 labels are −100."""
    data = ToyData(211, shares=(0.97, 0.03))
    sampler = StratifiedBatchSampler(data.labels, 67)
    model = OwnModel(sampler.log_prior).to(device)
    wrapped, gradients = wrap(model), []
    first = not dist.is_initialized() or dist.get_rank() == 0
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step, rows in enumerate(sampler):
        labels = data.labels[rows]
        if step == 2:
            labels[11 if first else 0 :] = -100
        optimizer.zero_grad()
        wrapped(data.inputs[rows].to(device), labels.to(device)).backward()
        gradients.append(torch.cat([p.grad.flatten().cpu() for p in model.parameters()]))
        optimizer.step()
    with torch.no_grad():
        if first:  # validation waits for nobody
            model(data.inputs.to(device), data.labels.to(device))
        probabilities = model.head.predict(model.high(data.inputs.to(device)))
    return torch.stack(gradients), probabilities.cpu()


def main(folder, rank, count, backend):
    torch.set_num_threads(1)
    device = f"cuda:{rank}" if backend == "nccl" else "cpu"
    if backend == "nccl":
        torch.cuda.set_device(device)
    dist.init_process_group(backend, f"file://{folder}/meeting", rank=rank, world_size=count)
    # Workers start from different weights, and must take the first one's.
    found = {name: train(settings, rank, device) for name, settings in CASES.items()}
    found["micro"] = train({"micro_batch_size": 7}, rank, device)
    with per_shard(count):
        found["per shard"] = train({}, rank, device)
    found["batch norm"] = batch_norm_statistics(device)
    found["own loop"] = own_loop(nn.parallel.DistributedDataParallel, device)
    torch.save(found, f"{folder}/{rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
