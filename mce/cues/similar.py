"""Groups of similar examples, from any features of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

MOST_GROUPS, EXAMPLES_A_GROUP = 20, 40


@dataclass(frozen=True)
class SimilarGroups:
    """An example belongs to the group with the nearest centre."""

    centres: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, most: int = MOST_GROUPS) -> Self:
        """By k-means. `features` is N×D, and on a scale where distance means unlikeness."""
        from sklearn.cluster import KMeans  # slow to import

        distinct = len(np.unique(features.sum(1)))
        count = max(1, min(most, len(features) // EXAMPLES_A_GROUP, distinct))
        return cls(KMeans(count, n_init=3, random_state=0).fit(features).cluster_centers_)

    def assign(self, features: np.ndarray) -> np.ndarray:
        distances = np.square(self.centres).sum(1) - 2 * features @ self.centres.T
        return np.asarray(distances.argmin(1))
