"""Six kinds of animal from ImageNet (section 4.4)."""

from mce.tasks.animals.task import ANIMALS

TASKS = {"imagenet-animals": ANIMALS}
