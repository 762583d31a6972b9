"""The settings of the training loop, and the optimiser that they describe."""

from typing import Any, Literal

import torch
from pydantic import Field
from torch import nn

from mce.settings import Settings


class TrainConfig(Settings):
    batch_size: int = Field(512, ge=2, description="examples in a step, over all workers")
    micro_batch_size: int | None = Field(None, ge=1, description="examples in memory at once")
    max_steps: int = Field(2000, ge=1, description="most optimiser steps in a stage")
    optimizer: Literal["sgd", "adam", "adamw"] = Field("sgd", description="the optimiser")
    lr: float = Field(0.01, gt=0, description="learning rate")
    low_lr: float | None = Field(None, gt=0, description="the low-capacity model's, if not lr")
    momentum: float = Field(0.9, ge=0, lt=1, description="for SGD")
    weight_decay: float = Field(0.0, ge=0, description="weight decay")
    clip_norm: float | None = Field(None, gt=0, description="largest gradient norm")
    precision: Literal["fp32", "bf16", "fp16"] = Field("fp32", description="of the forward pass")
    check_every: int = Field(20, ge=1, description="steps between checks of the training NLL")
    patience: int | None = Field(3, ge=1, description="checks in a row without gain, then stop")
    min_gain: float = Field(3e-4, ge=0, description="a gain of at most this counts as none")
    fit_examples: int = Field(4096, ge=2, description="sample for checks and the final classifier")
    checkpoint_every: int = Field(100, ge=1, description="steps between checkpoints")


def build_optimizer(
    config: TrainConfig, parameters: list[nn.Parameter], low_only: list[nn.Parameter]
) -> torch.optim.Optimizer:
    groups: list[dict[str, Any]] = [
        {"params": parameters},
        {"params": low_only, "lr": config.low_lr or config.lr},
    ]
    if config.optimizer == "sgd":
        return torch.optim.SGD(groups, config.lr, config.momentum, weight_decay=config.weight_decay)
    adam = torch.optim.AdamW if config.optimizer == "adamw" else torch.optim.Adam
    return adam(groups, config.lr, weight_decay=config.weight_decay)
