"""MNIST with a planted shortcut (section 4.1)."""

from mce.tasks.base import parts_of
from mce.tasks.mnist.paper import VARIANTS
from mce.tasks.mnist.task import BiasedMNIST

TASKS = {f"mnist-{variant}": parts_of(BiasedMNIST(variant)) for variant in VARIANTS}
