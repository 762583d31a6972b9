"""Trains MCE with two high-capacity models (section 3.3): a sanity check, expected to do badly."""

from mce.methods.mce import MCE


class SameCapacity(MCE):
    twin = True
    auditable = False


METHOD = SameCapacity
