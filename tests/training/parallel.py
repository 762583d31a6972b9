"""The trainings that every parallel mode must reproduce. Also the program that workers run."""

import sys
from unittest import mock

import torch
import torch.distributed as dist
from torch import nn

from mce import Trainer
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
    torch.save(found, f"{folder}/{rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
