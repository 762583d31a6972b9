"""How often does an audit list a cue once the training labels are shuffled?

python benchmarks/shuffled.py OUT_OF_AN_AUDIT...
"""

import sys

import numpy as np

from mce.analysis.winner import find_model
from mce.cues.findings import finder_for, read_rows
from mce.cues.search import search
from mce.model.saved import SavedModel
from mce.storage import Folder

SEEDS = 20


def main(out: str) -> None:
    """Finding the cues reads no label and no model, so only the search is done again."""
    model = SavedModel.build(*find_model(Folder.open(out)))
    recipe, tables = model.own_task.recipe, model.data.tables(model.data.require().files)
    train = read_rows(recipe, tables["train"])
    finder, labels = finder_for(recipe, train), train["label"].to_numpy()
    holders = list(finder.find(finder.cues, train))

    def found(labels: np.ndarray) -> int:
        return len(search(finder.cues, holders, labels, len(recipe.labels)))

    shuffled = [found(np.random.default_rng(seed).permutation(labels)) for seed in range(SEEDS)]
    print(
        f"{out}: {found(labels)} of {len(finder.cues):,} cues with the true labels; "
        f"none in {shuffled.count(0)} of {SEEDS} shuffles"
    )


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        main(folder)
