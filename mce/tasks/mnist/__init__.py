"""MNIST with a planted shortcut (section 4.1)."""

from mce.tasks.mnist.task import BiasedMNIST

TASKS = {f"mnist-{variant}": BiasedMNIST(variant) for variant in ("background", "patch", "split")}
