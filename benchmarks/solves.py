"""Times the linear solve beside scikit-learn's, and `mce auto` on ten times the rows.

python benchmarks/solves.py
"""

import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import scipy
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from mce.estimators.folds import deal_folds
from mce.estimators.lbfgs import Head, fit_heads
from mce.estimators.linear import PRECISIONS


def heads(rows: int, width: int, classes: int) -> None:
    """The features have a falling spectrum, as an encoder's do."""
    x, y = make_classification(rows, width, n_informative=30, n_classes=classes, random_state=0)
    mixing = (
        np.random.default_rng(0).normal(size=(width, width))
        / np.arange(1, width + 1)[:, None] ** 0.5
    )
    x = scipy.stats.zscore(x @ mixing).astype(np.float32)
    wanted = [Head(p / rows, deal_folds(y) != fold) for p in PRECISIONS for fold in range(6)]
    started = time.process_time()
    ours = [scipy.special.softmax(model.logits(x), 1) for model in fit_heads(x, y, classes, wanted)]
    middle, gaps = time.process_time(), []
    for head, probabilities in zip(wanted, ours, strict=True):
        kept = np.flatnonzero(np.asarray(head.weights))
        theirs = LogisticRegression(C=1 / (head.penalty * len(kept)), max_iter=1000)
        gaps.append(np.abs(theirs.fit(x[kept], y[kept]).predict_proba(x) - probabilities).mean())
    seconds = f"{middle - started:.2f} | {time.process_time() - middle:.2f}"
    print(f"| {rows:,} × {width}, {classes} classes | {seconds} | {max(gaps):.4f} |")


def auto(rows: int) -> None:
    x, y = make_classification(rows, 20, n_informative=10, flip_y=0.2, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(x).add_prefix("x").assign(label=y).to_parquet(f"{folder}/rows.parquet")
        flags = ["--task", "table", "--data", "rows.parquet", "--executor", "local"]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(
            [sys.executable, "-m", "mce", "auto", *flags],
            cwd=folder,
            check=True,
            capture_output=True,
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = sum(after[:2]) - sum(before[:2])
    print(f"| {rows:,} rows | {seconds:.0f} s | {after.ru_maxrss / 2**20:.2f} GiB |")


if __name__ == "__main__":
    with threadpool_limits(1):
        heads(4000, 384, 2)
        heads(4000, 384, 6)
    auto(10_000)
    auto(100_000)
