"""Frozen features: heads against scikit-learn's, and the memory of ten times the data.

python benchmarks/features.py OUT    # a finished study with a frozen encoder
python benchmarks/features.py
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from manifests import write_images
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mce.analysis.results import ID, OOD, Results
from mce.storage import Folder
from mce.store.layout import Store
from mce.tasks import get_task
from mce.tasks.own.heads import as_vectors


def against_scikit_learn(out: str) -> None:
    """Its C is the best of 15 by five-fold cross-validation on the training set."""
    results = Results.read(Store(Folder.open(out)))
    ((task, about),) = results.state.datasets.items()
    plain = results.default(task)
    assert plain is not None
    features = results.store.data(about.data).features(get_task(task), plain.settings)
    assert features is not None

    def read(split: str) -> tuple[np.ndarray, np.ndarray]:
        rows = features.table(split).read(["last", "label"])
        return as_vectors(rows["last"]).numpy(), rows["label"].to_numpy()

    search = GridSearchCV(LogisticRegression(max_iter=2000), {"C": np.logspace(-4, 3, 15)})
    theirs = make_pipeline(StandardScaler(), search).fit(*read("train"))
    for split in (ID, OOD):
        ours = np.mean(list(results.values(plain, split, "accuracy").values()))
        print(f"| {split} | {100 * ours:.1f} | {100 * theirs.score(*read(split)):.1f} |")


def memory() -> None:
    """The peak of a whole `mce train`, with an encoder whose last layer has 512 features."""
    for count in (1_000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            write_images(Path(folder, "photos"), count)
            command = "train --task image --data photos --method none --set freeze=true "
            command += "model=microsoft/resnet-18 image_size=32"
            run = [sys.executable, "-m", "mce", *command.split()]
            subprocess.run(run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
        print(f"| {count:,} images | {peak:.2f} GiB |")


if __name__ == "__main__":
    if sys.argv[1:]:
        against_scikit_learn(sys.argv[1])
    else:
        memory()
