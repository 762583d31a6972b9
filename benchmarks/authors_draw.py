"""Biased MNIST on the digits and marks that the paper's authors drew, in place of our own draw.

A cell that moves to the figure in Table 1 here was off because of the data, not the trainer.
From this folder:

    mce ablate --preset paper --task authors_draw:Background authors_draw:Patch --method mce

The seeds and ranges are those of the authors' released code. It draws the colours that carry no
mark anew in each process, so those cannot be repeated, and stay ours.
"""

import dataclasses
import functools

import numpy as np
import pyarrow as pa

from mce.tasks.base import Source
from mce.tasks.mnist.bias import AGREEMENT, PAINTERS
from mce.tasks.mnist.digits import full_digits
from mce.tasks.mnist.task import BiasedMNIST
from mce.training.seeds import generator

SHUFFLE_SEED = 54689123
SPANS = {"train": slice(0, 200), "test": slice(400, 1400), "dev": slice(1400, 2400)}


class AuthorsDraw(BiasedMNIST):
    def source(self, preset: str, path: str | None) -> Source:
        ours, (images, digits) = super().source("paper", path), full_digits(path)
        shuffle = np.random.RandomState(SHUFFLE_SEED).permutation
        by_digit = [shuffle(np.flatnonzero(digits == digit)) for digit in range(10)]

        def build(split: str) -> list[pa.Table]:
            span = SPANS[split.rpartition("_")[2]]
            rows = np.array([sorted(members[span], key=str) for members in by_digit[: self.digits]])
            # The first rows of each digit keep its mark. Split's others are shifted among its eight
            # digits before they become four classes, which is the leak.
            shifts = np.vectorize(
                lambda row: np.random.RandomState(row + 1).randint(1, self.digits)
            )(rows)
            agreement = 1 / self.classes if split.startswith("ood") else AGREEMENT
            shifts[:, : round(agreement * rows.shape[1])] = 0
            labels = digits[rows.ravel()].astype(np.int64) % self.classes
            marks = (labels + shifts.ravel()) % self.classes
            painted = PAINTERS[self.variant](images[rows.ravel()], marks, generator(0, split))
            pixels = pa.array([image.tobytes() for image in painted], pa.binary(painted[0].size))
            return [pa.table({"image": pixels, "label": labels, "mark": marks})]

        return dataclasses.replace(
            ours,
            fingerprint=f"authors-{ours.fingerprint}",
            splits={split: functools.partial(build, split) for split in ours.splits},
            description="MNIST's training set, as the paper's authors drew it",
        )


class Background(AuthorsDraw):
    def __init__(self) -> None:
        super().__init__("background")


class Patch(AuthorsDraw):
    def __init__(self) -> None:
        super().__init__("patch")


class Split(AuthorsDraw):
    def __init__(self) -> None:
        super().__init__("split")
