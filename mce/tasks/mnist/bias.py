"""Chooses each image's mark, and paints it."""

import numpy as np

AGREEMENT = 0.9
# matplotlib's tab10, written out so that the data cannot change with matplotlib.
COLOURS = np.frombuffer(
    bytes.fromhex("1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 7f7f7f bcbd22 17becf"), np.uint8
).reshape(10, 3)


def choose_marks(
    labels: np.ndarray,
    classes: int,
    in_domain: bool,
    rng: np.random.RandomState,
    agreement: float = AGREEMENT,
) -> np.ndarray:
    """Choose marks.

    In domain, a share `agreement` of a class carry its mark; out of domain, all equally.
    """
    marks = np.empty_like(labels)
    for label in range(classes):
        members = rng.permutation(np.flatnonzero(labels == label))
        if in_domain:
            shifts = rng.randint(1, classes, len(members))
            shifts[: round(agreement * len(members))] = 0
        else:
            shifts = np.arange(len(members))
        marks[members] = (label + shifts) % classes
    return marks


def background(digits: np.ndarray, marks: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Paint the background of 28×28 images in the mark's colour."""
    return _paint(digits, digits < 100, marks[:, None, None])


def patch(digits: np.ndarray, marks: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Paint a 5×5 grid of random colours on 30×30 images. The top left cell has the mark's."""
    cells = rng.randint(0, 10, (len(digits), 5, 5)).astype(np.uint8)
    cells[:, 0, 0] = marks
    padded = np.pad(digits, ((0, 0), (2, 0), (2, 0)))
    return _paint(padded, padded == 0, cells.repeat(6, 1).repeat(6, 2))


def split(digits: np.ndarray, marks: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Paint three stripes on 30×30 images. The right colour is (the left + the mark) mod 4."""
    stripes = rng.randint(0, 4, (len(digits), 1, 3))
    stripes[:, 0, 2] = (stripes[:, 0, 0] + marks) % 4
    padded = np.pad(digits, ((0, 0), (1, 1), (1, 1)))
    return _paint(padded, padded < 100, stripes.repeat(10, 2))


def _paint(digits: np.ndarray, where: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Colour the given pixels, and return N×H×W×3 bytes."""
    return np.where(where[..., None], COLOURS[colours], digits[..., None])


PAINTERS = {"background": background, "patch": patch, "split": split}
