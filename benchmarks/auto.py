"""`mce auto` on real data, with every choice made in domain. FOLDER is as for studies/benchmark.py.

python -m benchmarks.auto FOLDER --only bar reviews
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import mce
from mce.analysis import comparisons, ranking
from mce.analysis.results import ID, OOD, Results
from mce.storage import Folder
from mce.store.layout import Store
from mce.tasks.mnist.task import BiasedMNIST
from studies.benchmark import HOSPITALS, declaration

MARKED = ["mnist-background", "mnist-patch"]
SETS = ["bar", "reviews", *HOSPITALS, "adult", "unmarked", "mnist-colour", *MARKED]


class Unmarked(BiasedMNIST):
    """Background's digits and networks, with no colour at all."""

    def __init__(self) -> None:
        super().__init__("background")
        self.variant = "unmarked"

    def _table(self, split: str, images: np.ndarray, digits: np.ndarray) -> pa.Table:
        pixels = [np.repeat(image[..., None], 3, 2).tobytes() for image in images]
        column, labels = pa.array(pixels, pa.binary(3 * self.side**2)), digits.astype(np.int64)
        return pa.table({"image": column, "label": labels, "mark": np.zeros_like(labels)})


def options(name: str, folder: Path) -> dict[str, Any]:
    if name in MARKED:
        # These stand beside the paper's figures, so plain training is cut short to save time.
        steps = {"mce.max_steps": 120, "none.max_steps": 1, "none.keep_best": "false"}
        paper = {"task": name, "data": folder / "mnist", "preset": "paper", "settings": steps}
        return paper | {"method": "mce", "seeds": 1, "confirm_seeds": 20, "max_id_loss": 100}
    if name == "unmarked":
        return {"task": "benchmarks.auto:Unmarked", "trials": 3, "seeds": 1}
    given = declaration(name, folder)
    if name == "mnist-colour":
        return given | {"trials": 3, "seeds": 1, "max_id_loss": 100}
    if name == "adult":
        return given | {"method": None, "select": None, "seeds": 1}
    return given | {"seeds": 1}


def row(name: str, out: Path) -> str:
    results = Results.read(Store(Folder.open(out)))
    (task,) = results.state.datasets
    chosen, plain = ranking.winning_candidate(results), comparisons.baseline(results, task)
    assert chosen is not None and plain is not None
    shifted = (ID, "worst_group_accuracy") if name == "adult" else (OOD, None)
    cells = [name, " ".join([chosen.method, *(f"{k}={v}" for k, v in chosen.params.items())])]
    for split, metric in ((ID, None), shifted):
        for each in (plain, chosen):
            values = [100 * value for value in results.values(each, split, metric).values()]
            cells.append(f"{np.mean(values):.1f}")
    return f"| {' | '.join(cells)} | {min(values):.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--out", type=Path, default=Path("results/benchmark"))
    args = parser.parse_args()
    rows = []
    for name in args.only:
        out = args.out.absolute() / name
        shared = {"tune_on": "inferred", "confirm_seeds": 5, "out": out}
        print(mce.auto(**shared | options(name, args.folder.absolute())))
        rows.append(row(name, out))
    print("| Data | Choice | ID plain | ID choice | Shifted plain | Shifted choice | Worst seed |")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
