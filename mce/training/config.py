"""Declares the settings of the training loop."""

import math
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from mce.settings import Settings, optional_field

# For `max_steps`, where the epochs alone should end a training.
NO_STEP_LIMIT = 10**9
FULL_SCHEDULE: dict[str, int | None] = {"max_steps": NO_STEP_LIMIT, "patience": None}


class TrainConfig(Settings):
    batch_size: int = Field(512, ge=2, description="examples in a step, over all workers")
    micro_batch_size: int | None = Field(None, ge=1, description="examples in memory at once")
    stratify: bool = optional_field(True, description="fix each class's share of a batch")
    train_fraction: float = optional_field(
        1.0, gt=0, le=1, description="share of each class of the training set that is used"
    )
    max_steps: int = Field(2000, ge=1, description="most optimiser steps in a stage")
    epochs: float | None = optional_field(None, gt=0, description="most passes over the data")
    optimizer: Literal["sgd", "adam", "adamw"] = Field("sgd", description="the optimiser")
    lr: float = Field(0.01, gt=0, description="learning rate")
    low_lr: float | None = Field(None, gt=0, description="the low-capacity model's, if not lr")
    schedule: Literal["constant", "linear", "drop"] = optional_field(
        "constant", description="how lr changes after the warm-up"
    )
    warmup: float = optional_field(0.0, ge=0, lt=1, description="share of steps in which lr rises")
    drop_at: float = optional_field(0.9, gt=0, le=1, description="share of steps before the drop")
    drop_to: float = optional_field(0.1, gt=0, description="lr's factor after the drop")
    momentum: float = Field(0.9, ge=0, lt=1, description="for SGD")
    adam_epsilon: float = optional_field(1e-8, gt=0, description="for Adam")
    weight_decay: float = Field(0.0, ge=0, description="weight decay")
    decay_biases: bool = optional_field(True, description="also decay biases and norms' scales")
    clip_norm: float | None = Field(None, gt=0, description="largest gradient norm")
    precision: Literal["fp32", "bf16", "fp16", "mixed"] = Field(
        "fp32", description="of the forward pass; mixed is fp16 on a GPU and fp32 elsewhere"
    )
    check_every: int = Field(20, ge=1, description="steps between checks of the training NLL")
    patience: int | None = Field(3, ge=1, description="checks in a row without gain, then stop")
    min_gain: float = Field(3e-4, ge=0, description="a gain of at most this counts as none")
    fit_examples: int = Field(4096, ge=2, description="sample for checks and the final classifier")
    checkpoint_every: int = Field(100, ge=1, description="steps between checkpoints")
    keep_best: str | None = optional_field(
        None, description="end with the best check's weights: true, METRIC or METRIC@SPLIT"
    )
    early_stopping: int | None = optional_field(
        None, ge=1, description="checks in a row without a new best for keep_best, then stop"
    )

    @field_validator("keep_best", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        return {"true": "true", "false": None, "": None}.get(str(value).lower(), value)

    @model_validator(mode="after")
    def _has_a_metric_to_stop_on(self) -> Self:
        if self.early_stopping is not None and self.keep_best is None:
            raise ValueError("early_stopping needs a metric to follow. Set keep_best as well.")
        return self

    def unused(self) -> set[str]:
        unused = {"adam_epsilon" if self.optimizer == "sgd" else "momentum"}
        if self.schedule != "drop":
            unused |= {"drop_at", "drop_to"}
        if not self.weight_decay:
            unused.add("decay_biases")
        if self.patience is None:
            unused.add("min_gain")
        return unused

    @property
    def scheduled(self) -> bool:
        return self.schedule != "constant" or self.warmup > 0

    def for_examples(self, count: int) -> Self:
        """Return a copy with `max_steps` lowered to where the epochs over `count` examples end."""
        if self.epochs is None:
            return self
        steps = math.ceil(self.epochs * count / min(self.batch_size, count))
        return self.model_copy(update={"max_steps": min(steps, self.max_steps)})
