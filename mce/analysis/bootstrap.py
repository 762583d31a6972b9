"""A run's scores on resampled subjects, worked out from its outputs and kept beside them."""

import contextlib
import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import torch

from mce.analysis import groups
from mce.data.splits import FOLDS
from mce.errors import DamagedError, InputError
from mce.metrics.base import Metric
from mce.metrics.inferred import INFERRED, resampled_estimate
from mce.metrics.predictions import Predictions
from mce.metrics.resampled_metrics import resampled_metrics
from mce.metrics.resampling import RESAMPLES, Resampled, Resamples
from mce.metrics.scoring import adjusted
from mce.metrics.standard import METRICS
from mce.spec import digest
from mce.store.layout import Store
from mce.store.records import Metrics, Run, unpack_stored
from mce.store.reference import StoredReference
from mce.store.scorer import in_domain, read_outputs, task_metrics
from mce.store.state import StudyState
from mce.training.checkpoint import pack
from mce.training.examples import rows_of
from mce.training.seeds import generator

FORMAT = 1
# By split and metric.
Scores = dict[str, dict[str, Resampled]]


class Bootstrap:
    """Resamples the runs of one task. `functions` are the user's metrics, if they are at hand."""

    def __init__(
        self, store: Store, state: StudyState, dataset: str, functions: Sequence[Metric]
    ) -> None:
        self.store, self.state, self.functions = store, state, functions
        self.about = state.datasets[dataset]
        self.data = store.data(self.about.data)
        self.subjects = functools.cache(self.data.subjects)
        self._resamples = functools.cache(self._draw)

    def scores(self, run: Run, stored: Metrics) -> Scores:
        """Resample those of a run's `stored` scores that a report may show with an interval."""
        outputs = functools.cache(lambda: self._outputs(run))
        version = [self.about.scoring, sorted(METRICS)]
        scores = self._kept(run, version, lambda: self._standard(run, outputs(), stored))
        if self.state.own_metrics:
            version = [self.state.metric, *(own.code for own in self.state.own_metrics)]
            own = self._kept(run, version, lambda: self._own(outputs()) if self.functions else {})
            scores = {split: found | own.get(split, {}) for split, found in scores.items()}
        return scores

    def estimates(self, run: Run, reference: StoredReference) -> Scores:
        """Resample the objective's metric as `inferred` estimates it."""
        name = self.state.metric

        def resample() -> Scores:
            outputs = read_outputs(self.store.run_folder(run.spec.key), run)
            predictions, guesses, split = in_domain(
                outputs, run.spec.evaluation, reference.require()
            )
            return {
                INFERRED: {
                    name: resampled_estimate(
                        name, predictions, guesses, self._resamples(split, len(guesses))
                    )
                }
            }

        return self._kept(run, [name, reference.key, "guesses"], resample)

    def accuracy_among(self, run: Run, split: str, rows: np.ndarray) -> Resampled:
        credit = self._outputs(run)[split][0].credit().numpy()
        return self._resamples(split, len(credit)).means(credit, rows)[1]

    def _draw(self, split: str, examples: int) -> Resamples:
        named = self.subjects(split)
        subjects = np.arange(examples) if named is None else named
        return Resamples(subjects, generator(0, "bootstrap", len(np.unique(subjects))))

    def _outputs(self, run: Run) -> dict[str, tuple[Predictions, Predictions]]:
        """Read each split's predictions under the evaluation settings, and without pruning."""
        splits = read_outputs(self.store.run_folder(run.spec.key), run)
        evaluation = run.spec.evaluation.resolved(splits["id_dev"])
        whole = evaluation.keeping_every_answer()
        return {s: (adjusted(p, evaluation), adjusted(p, whole)) for s, p in splits.items()}

    def _standard(
        self, run: Run, outputs: Mapping[str, tuple[Predictions, Predictions]], stored: Metrics
    ) -> Scores:
        train_sizes = groups.sizes(self.data, "train", self.about.group_names)
        in_tables = [cell for table in self.about.tables.values() for cell in table.values()]
        scores = {}
        for split, (predictions, unpruned) in outputs.items():
            resamples, known = self._resamples(split, len(predictions.labels)), stored[split]
            grouped = predictions
            if predictions.groups is None and predictions.has_classes:
                grouped = predictions._replace(groups=predictions.labels)
            found = resampled_metrics(grouped, resamples, train_sizes)
            found["nll"] = resamples.mean(unpruned.nll().numpy())
            found["unpruned_accuracy"] = resamples.mean(unpruned.credit().numpy())
            found = _matching(found, known)
            shown = {metric.name for metric in METRICS.values()}
            shown |= {name for where, name in in_tables if where == split}
            if missing := shown & known.keys() - found.keys():
                slow = _by_the_task(run.spec.task, split, predictions, resamples, missing)
                found |= _matching(slow, known)
            scores[split] = found
        return scores

    def _own(self, outputs: Mapping[str, tuple[Predictions, Predictions]]) -> Scores:
        """Resample the user's metrics. On a dev split, only the one that selects is needed."""
        scores = {}
        for split, (predictions, _) in outputs.items():
            is_dev = split in (*self.about.dev_splits, FOLDS)
            metrics = [m for m in self.functions if not is_dev or m.name == self.state.metric]
            if metrics and predictions.has_classes:
                resamples = self._resamples(split, len(predictions.labels))
                scores[split] = resamples.apply(functools.partial(_measure, metrics, predictions))
        return scores

    def _kept(self, run: Run, version: object, resample: Callable[[], Scores]) -> Scores:
        """Read these scores from the run's folder, or else work them out and store them."""
        folder = self.store.run_folder(run.spec.key)
        key = digest([FORMAT, RESAMPLES, version, run.spec.evaluation.values])
        name = f"{run.attempt}.bootstrap-{key}.safetensors"
        try:
            splits = unpack_stored(folder.read(name), folder / name)
        except DamagedError:
            splits = {split: _as_table(scores) for split, scores in resample().items() if scores}
            if splits:
                with contextlib.suppress(OSError):  # any reader can work them out again
                    folder.write(name, pack(splits))
        return {
            split: {
                metric: Resampled(row[2:], float(row[0]), float(row[1]))
                for metric, row in zip(metrics, table.numpy(), strict=True)
            }
            for split, (metrics, table) in splits.items()
        }


def _as_table(scores: Mapping[str, Resampled]) -> tuple[list[str], torch.Tensor]:
    rows = [np.r_[each.examples, each.subjects, each.values[1:]] for each in scores.values()]
    return list(scores), torch.tensor(np.array(rows, np.float32))


def _matching(scores: Mapping[str, Resampled], known: Mapping[str, float]) -> dict[str, Resampled]:
    """Keep the scores that are the stored ones, since a task may define a metric otherwise."""
    return {
        name: score
        for name, score in scores.items()
        if name in known and math.isclose(score.values[0], known[name], rel_tol=1e-5, abs_tol=1e-6)
    }


def _by_the_task(
    dataset: str, split: str, predictions: Predictions, resamples: Resamples, names: Collection[str]
) -> dict[str, Resampled]:
    try:
        scores = resamples.apply(
            lambda rows: task_metrics(dataset, split, rows_of(predictions, rows))
        )
    except InputError:  # a user's task need not be importable to report on it
        return {}
    return {name: score for name, score in scores.items() if name in names}


def _measure(
    metrics: Sequence[Metric], predictions: Predictions, rows: np.ndarray
) -> dict[str, float]:
    drawn, scores = rows_of(Predictions(predictions.high, predictions.labels), rows), {}
    for metric in metrics:
        assert metric.function is not None
        with contextlib.suppress(ValueError):  # as scikit-learn's raise, if a class was not drawn
            scores[metric.name] = metric.function(drawn)
    return scores
