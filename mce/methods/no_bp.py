"""Trains MCE without backpropagation through the argmin (section 3.1)."""

from typing import ClassVar

from mce.methods.mce import MCE, ClassifierConfig


class NoBPConfig(ClassifierConfig):
    inner_classifier: ClassVar[bool] = True
    inner_gradient: ClassVar[bool] = False


class NoBP(MCE):
    Config = NoBPConfig


METHOD = NoBP
