"""Checks what `Trainer` is given besides its data."""

from collections.abc import Mapping

from torch import nn

from mce.errors import InputError, unknown
from mce.methods import DEFAULT_METHOD, get_method
from mce.methods.base import Method
from mce.metrics.evaluation import evaluation_settings
from mce.training.config import TrainConfig


def check_parts(high: object, low: object, optimizer: object, scheduler: object) -> None:
    if not isinstance(high, nn.Module) or not isinstance(low, nn.Module | None):
        raise InputError("The models must be torch.nn.Module instances, not classes or names.")
    if not (isinstance(optimizer, str) or callable(optimizer)):
        raise InputError(
            "`optimizer` must be a name or a function, since the trainer gives it both models' "
            "parameters. Pass optimizer=lambda parameters: torch.optim.Adam(parameters, lr=1e-3)."
        )
    if not (scheduler is None or callable(scheduler)):
        raise InputError(
            "`scheduler` must be a function, since the trainer makes the optimiser. Pass "
            "scheduler=lambda optimizer: torch.optim.lr_scheduler.StepLR(optimizer, 100)."
        )


def check_setting_names(settings: Mapping[str, object], method: type[Method]) -> None:
    """Refuse unknown settings.

    The default method's are let through, so that a baseline is one more keyword.
    """
    own = {*TrainConfig.model_fields, *method.Config.model_fields, *evaluation_settings()}
    for name in settings:
        if name not in own and name not in get_method(DEFAULT_METHOD).Config.model_fields:
            raise unknown("setting", name, own)
