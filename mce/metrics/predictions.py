"""What a model said of each example of a split, as it is stored."""

from typing import NamedTuple

from torch import Tensor


class Predictions(NamedTuple):
    """Log-probabilities, N×C, and what is known of each example.

    `agrees` says whether the known bias points to the right label. Under sigmoids the columns are a
    shortlist: `answers` numbers them, `labels` holds their scores, and `losses` (N×2) has the high
    model's and the ensemble's NLL over all answers.
    """

    high: Tensor
    labels: Tensor
    low: Tensor | None = None
    ensemble: Tensor | None = None
    groups: Tensor | None = None
    agrees: Tensor | None = None
    answers: Tensor | None = None
    losses: Tensor | None = None

    def nll(self, ensemble: bool = False) -> Tensor:
        if self.losses is not None:
            return self.losses[:, int(ensemble)].double()
        scores = self.ensemble if ensemble and self.ensemble is not None else self.high
        return -scores.double().gather(1, self.labels[:, None])[:, 0]
