"""Signs that a training left the predicting model with next to nothing."""

from collections.abc import Mapping

LEAST_AUROC, MOST_BEHIND = 0.6, 0.15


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
