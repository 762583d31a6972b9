"""Builds the optimiser and the learning-rate schedule that a `TrainConfig` describes."""

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from mce.training.config import TrainConfig


def build_optimizer(
    config: TrainConfig, parameters: list[nn.Parameter], low_only: list[nn.Parameter]
) -> torch.optim.Optimizer:
    own_rate = {} if config.low_lr is None else {"lr": config.low_lr, "scheduled": False}
    groups: list[dict[str, object]] = []
    for members, options in (parameters, {}), (low_only, own_rate):
        if config.decay_biases:
            groups.append({"params": members, **options})
        else:
            matrices = [parameter for parameter in members if parameter.ndim >= 2]
            vectors = [parameter for parameter in members if parameter.ndim < 2]
            groups.append({"params": matrices, **options})
            groups.append({"params": vectors, **options, "weight_decay": 0.0})
    if config.optimizer == "sgd":
        return torch.optim.SGD(groups, config.lr, config.momentum, weight_decay=config.weight_decay)
    adam = torch.optim.AdamW if config.optimizer == "adamw" else torch.optim.Adam
    return adam(groups, config.lr, eps=config.adam_epsilon, weight_decay=config.weight_decay)


def build_scheduler(config: TrainConfig, optimizer: torch.optim.Optimizer) -> LambdaLR | None:
    if not config.scheduled:
        return None
    warm, drop = (round(share * config.max_steps) for share in (config.warmup, config.drop_at))

    def factor(step: int) -> float:
        if step < warm:
            return (step + 1) / warm
        if config.schedule == "linear":
            return max(0, config.max_steps - step) / max(1, config.max_steps - warm)
        return config.drop_to if config.schedule == "drop" and step >= drop else 1.0

    groups = optimizer.param_groups
    return LambdaLR(optimizer, [factor if g.get("scheduled", True) else _flat for g in groups])


def _flat(step: int) -> float:
    return 1.0
