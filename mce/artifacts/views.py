"""Fits the bias models that see only one view of each example, and need no gradient.

Each gives log q(label | view) on every split. No training example's own label goes into its q, and
no other split's labels are read.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import scipy
import torch

from mce.data.pixels import square
from mce.data.shortcuts import UNKNOWN
from mce.estimators.folds import Problem, deal_folds, log_prior
from mce.estimators.lbfgs import Matrix
from mce.estimators.linear import cross_validate, feature_matrix
from mce.spec import RunSpec
from mce.store.data import StoredData
from mce.tasks import get_task
from mce.tasks.own.heads import as_vectors
from mce.tasks.own.layers import EARLIER, EDGE, GRID, LAST
from mce.tasks.own.recipe import CommonRecipe
from mce.tasks.parquet import ParquetTable

SMOOTHING = 2.0  # each cell starts with this many examples, shared out as the classes are
CENTRES = (8, 10, 12, 16, 20, 24, 28, 32)
ROWS_A_CENTRE, CLUSTERED_ROWS, CLUSTERED_AXES = 20, 5000, 64
MOST_TERMS = 20_000
# Two views say much the same, so each one's evidence counts for only this much.
SHARE_OF_TWO = 0.6


@dataclass
class Views:
    """Works on all splits' rows end to end, with the training rows first."""

    spec: RunSpec
    data: StoredData
    summary: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        ready = self.data.require()
        self.tables = self.data.tables({"train": ready.files["train"], **ready.files})
        self.recipe = CommonRecipe.model_validate(ready.recipe)
        self.labels = self.tables["train"].read(["label"])["label"].to_numpy()
        self.trained, self.classes = len(self.labels), len(self.recipe.labels)
        self.folds = deal_folds(self.labels, self.data.subjects("train"))

    def log_q(self) -> dict[str, torch.Tensor]:
        view: Callable[[], np.ndarray] = getattr(self, f"_{self.spec.settings['view']}")
        scores = torch.tensor(view()).float().log_softmax(1)
        parts = scores.split([len(table) for table in self.tables.values()])
        return {split: part.clone() for split, part in zip(self.tables, parts, strict=True)}

    def _clusters(self) -> np.ndarray:
        """An image's background shows at its edge, and in the textures of an early layer."""
        views, prior = [self._inputs], log_prior(self.labels, self.classes)
        if self.spec.task == "image" and "low_layer" not in self.spec.settings:
            views.append(self._layer(EARLIER[1]))
        tables = ([self._counted(cells) for cells in clusters(v, self.trained)] for v in views)
        evidence = sum(np.log(np.mean(runs, 0)) - prior for runs in tables)
        return np.asarray(prior + evidence * (SHARE_OF_TWO if len(views) > 1 else 1))

    def _groups(self) -> np.ndarray:
        attributes = np.array(self.spec.settings["attributes"])
        return np.log(self._counted(attributes[self._column("group")]))

    def _linear(self) -> np.ndarray:
        return self._regressed(self._inputs)

    def _shortcut(self) -> np.ndarray:
        parts, columns = [], []
        for number, named in enumerate(self.recipe.shortcuts):
            if named.kind == "text":
                parts.append(self._terms(f"text{self.recipe.inputs.index(named.name)}"))
                continue
            codes = self._column(f"cue{number}")
            parts.append(
                self._completed(codes, number) if codes.min() == UNKNOWN else _one_hot(codes)
            )
            columns += [codes] * (named.kind == "column")
        if len(columns) > 1:  # their values may give the label away only together
            parts.append(_one_hot(np.unique(columns, axis=1, return_inverse=True)[1].ravel()))
        return self._regressed(scipy.sparse.hstack(parts, "csr", np.float32))

    def _completed(self, codes: np.ndarray, number: int) -> Matrix:
        """Guess the values that are not given from the inputs, and note how well that goes."""
        marked = np.flatnonzero(codes[: self.trained] != UNKNOWN)
        values, known = np.unique(codes[marked], return_inverse=True)
        problem = Problem.plain(known, len(values), deal_folds(known))
        model, unseen, _ = cross_validate(self._inputs[marked], problem)
        self.summary[f"marked_{number}"] = len(marked)
        self.summary[f"guessed_{number}"] = np.mean((unseen + problem.offset).argmax(1) == known)
        guesses = scipy.special.softmax(model.logits(self._inputs) + problem.offset[0], 1)
        given = codes[:, None] == values
        return scipy.sparse.csr_array(np.where(given.any(1, keepdims=True), given, guesses))

    def _counted(self, cells: np.ndarray) -> np.ndarray:
        """Give q from a smoothed table of counts. Rows past the training set are in no fold."""
        counts = np.zeros((self.folds.max() + 2, cells.max() + 1, self.classes))
        np.add.at(counts, (self.folds, cells[: self.trained], self.labels), 1)
        folds = np.pad(self.folds, (0, len(cells) - self.trained), constant_values=-1)
        others = (counts.sum(0) - counts)[folds, cells]
        others += SMOOTHING * np.exp(log_prior(self.labels, self.classes))
        return np.asarray(others / others.sum(1, keepdims=True))

    def _regressed(self, features: Matrix) -> np.ndarray:
        problem = Problem.plain(self.labels, self.classes, self.folds)
        model, unseen, _ = cross_validate(features[: self.trained], problem)
        return np.asarray(
            np.vstack([unseen, model.logits(features[self.trained :])]) + problem.offset[0]
        )

    @cached_property
    def _inputs(self) -> Matrix:
        """Give the side of the inputs in which a shortcut is likeliest to show."""
        spec, task = self.spec, get_task(self.spec.task)
        if self.data.features(task, spec.settings) is not None:
            given = spec.settings.get("low_layer")
            usual = EDGE if spec.task == "image" else LAST
            return self._layer(usual if given is None else EARLIER[int(str(given))])
        if spec.task == "text":
            return self._terms(*(f"text{side}" for side in range(len(self.recipe.inputs))))
        if spec.task == "image":
            parts = (part for table in self.tables.values() for part in table.parts())
            grids = [square(file.as_py(), GRID).ravel() for part in parts for file in part["image"]]
            return standardised(np.array(grids, np.float32), self.trained)
        bound = self.data.open(task, spec.settings)
        return feature_matrix(
            bound, bound.decode(pa.concat_tables(t.read() for t in self.tables.values()))
        )

    def _layer(self, name: str) -> np.ndarray:
        features = self.data.features(get_task(self.spec.task), self.spec.settings)
        assert features is not None
        vectors = as_vectors(_joined([features.table(split) for split in self.tables], name))
        return standardised(vectors.numpy(), self.trained)

    def _terms(self, *columns: str) -> Matrix:
        texts = [_joined(list(self.tables.values()), name).to_pylist() for name in columns]
        return scipy.sparse.hstack(
            [term_marker(side[: self.trained])(side) for side in texts], "csr"
        )

    def _column(self, name: str) -> np.ndarray:
        return np.asarray(_joined(list(self.tables.values()), name))


def clusters(points: Matrix, trained: int) -> list[np.ndarray]:
    """Assign every row to a cluster, in each of several k-means runs on the first rows."""
    from sklearn.cluster import KMeans  # slow to import

    sample = np.random.default_rng(0).permutation(trained)[:CLUSTERED_ROWS]
    _, axes = np.linalg.eigh(points[sample].T @ points[sample])
    points = points @ axes[:, -CLUSTERED_AXES:]
    most = max(1, min(trained // ROWS_A_CENTRE, len(np.unique(points[sample, -1].round(3)))))
    runs = (KMeans(min(k, most), n_init=1, max_iter=30, random_state=k) for k in CENTRES)
    return [run.fit(points[sample]).predict(points) for run in runs]


def standardised(rows: np.ndarray, trained: int) -> np.ndarray:
    return np.asarray((rows - rows[:trained].mean(0)) / rows[:trained].std(0).clip(1e-6))


def term_marker(trained: list[str]) -> Callable[[list[str]], Matrix]:
    """Make a function that marks, in each text, the words and pairs of words that these repeat."""
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(
        preprocessor=lambda text: f"^ {text.lower()}",  # so that every text has a word
        token_pattern=r"[\u3400-\u9fff]|\w+|\S",
        ngram_range=(1, 2),
        min_df=min(2, len(trained)),
        max_features=MOST_TERMS,
        binary=True,
    ).fit(trained)
    return lambda texts: scipy.sparse.csr_array(counter.transform(texts), dtype=np.float32)


def _joined(tables: list[ParquetTable], column: str) -> pa.ChunkedArray:
    return pa.concat_tables(table.read([column]) for table in tables)[column]


def _one_hot(codes: np.ndarray) -> Matrix:
    values, places = np.unique(codes, return_inverse=True)
    return scipy.sparse.eye_array(len(values), format="csr")[places]
