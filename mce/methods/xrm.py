"""Implements Cross-Risk Minimization (Pezeshki et al., 2024): GroupDRO on inferred groups."""

from typing import ClassVar

from mce.methods.group_dro import GroupDRO, StepSizeConfig
from mce.methods.twins import TwinsConfig
from mce.settings import Settings


class XRMConfig(StepSizeConfig, TwinsConfig):
    pass


class XRM(GroupDRO):
    Config = XRMConfig
    softmax_only = True
    study_defaults: ClassVar[dict[str, object]] = {"keep_best": "worst-inferred-group@id_dev"}

    @classmethod
    def infers_groups(cls, config: Settings) -> bool:
        return True


METHOD = XRM
