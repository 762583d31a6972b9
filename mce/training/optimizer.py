"""The optimiser and the learning-rate schedule that a `TrainConfig` describes."""

from typing import Any

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from mce.training.config import TrainConfig


def build_optimizer(
    config: TrainConfig, parameters: list[nn.Parameter], low_only: list[nn.Parameter]
) -> torch.optim.Optimizer:
    low = {"params": low_only}
    own_rate = {} if config.low_lr is None else {"lr": config.low_lr, "scheduled": False}
    groups: list[dict[str, Any]] = [{"params": parameters}, low | own_rate]
    if not config.decay_biases:
        groups = [
            {**group, "params": [p for p in group["params"] if (p.ndim < 2) == exempt]}
            | ({"weight_decay": 0.0} if exempt else {})
            for group in groups
            for exempt in (False, True)
        ]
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
