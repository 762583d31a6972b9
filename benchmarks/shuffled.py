"""How often does an audit list a cue once the training labels are shuffled?

python benchmarks/shuffled.py OUT_OF_AN_AUDIT...
"""

import sys

import numpy as np

from mce.analysis.winner import find_model
from mce.cues import Sample
from mce.cues.search import search
from mce.model.saved import SavedModel
from mce.storage import Folder

SEEDS = 20


def main(out: str) -> None:
    """No model has a say in which cues are listed, so only the search is done again."""
    model = SavedModel.build(*find_model(Folder.open(out)))
    sample = Sample.of(model.data, model.card.spec.task, model.card.spec.settings)
    train = sample.rows("train")
    finder, labels = sample.finder(train), train["label"].to_numpy()

    def found(labels: np.ndarray) -> int:
        rows = train.set_column(train.column_names.index("label"), "label", [labels])
        # Only the cues of pairs, of columns or of texts, depend on the labels.
        own = sample.finder(rows) if len(sample.recipe.inputs) > 1 else finder
        holders = own.find(own.cues, train if own is finder else rows)
        return len(search(own.cues, holders, labels, len(sample.recipe.labels), own.tried))

    shuffled = [found(np.random.default_rng(seed).permutation(labels)) for seed in range(SEEDS)]
    print(
        f"{out}: {found(labels)} of {finder.tried:,} cues with the true labels; "
        f"none in {shuffled.count(0)} of {SEEDS} shuffles"
    )


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        main(folder)
