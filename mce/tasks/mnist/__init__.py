"""Provides MNIST with a planted shortcut (section 4.1), and Coloured MNIST."""

from mce.tasks.base import parts_of
from mce.tasks.mnist.colour import ColouredMNIST
from mce.tasks.mnist.paper import VARIANTS
from mce.tasks.mnist.task import BiasedMNIST

TASKS = {f"mnist-{variant}": parts_of(BiasedMNIST(variant)) for variant in VARIANTS}
TASKS |= {
    "mnist-colour": parts_of(ColouredMNIST(0.01)),
    "mnist-colour-0.5": parts_of(ColouredMNIST(0.005)),
    "mnist-colour-2": parts_of(ColouredMNIST(0.02)),
    "mnist-colour-5": parts_of(ColouredMNIST(0.05)),
}
