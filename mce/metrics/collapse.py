"""Signs that a training left the predicting model with next to nothing."""

from collections.abc import Mapping, Sequence
from statistics import fmean

LEAST_AUROC, MOST_BEHIND = 0.6, 0.15
LEAST_SHORTFALL, STANDARD_ERRORS = 0.05, 3


def collapse_warning(scores: Mapping[str, float]) -> str | None:
    """The rest of a sentence that starts with the model, given one split's metrics.

    The AUROC tells chance whatever the number of classes and their balance.
    """
    if scores.get("low_accuracy", 0) - scores.get("accuracy", 1) > MOST_BEHIND:
        return (
            f"is over {100 * MOST_BEHIND:.0f} points less accurate than the weak model, which has "
            "probably taken the real signal. Make the weak model weaker, or use plain training."
        )
    if scores.get("auroc", 1) < LEAST_AUROC:
        return (
            f"is near chance or below it (AUROC under {LEAST_AUROC}). Train for longer or at "
            "another learning rate, and check that the inputs predict the label."
        )
    return None


def is_worse_than_chance(auroc: float, class_sizes: Sequence[int]) -> bool:
    """Tell whether an AUROC lies clearly below one half, given the examples of each class.

    By chance, a class's AUROC has Mann and Whitney's standard error, and a mean of several has at
    most the mean of theirs.
    """
    total = sum(class_sizes)
    errors = [((total + 1) / (12 * n * (total - n))) ** 0.5 for n in class_sizes if 0 < n < total]
    return bool(errors) and 0.5 - auroc > max(LEAST_SHORTFALL, STANDARD_ERRORS * fmean(errors))
