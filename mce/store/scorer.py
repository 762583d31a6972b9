"""A run's scores: worked out from its stored outputs, and kept beside them under their own key."""

import contextlib
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Self

from torch import Tensor

from mce import plugins
from mce.data.splits import FOLDS
from mce.errors import InputError
from mce.metrics.base import Metric
from mce.metrics.evaluation import Evaluation
from mce.metrics.inferred import INFERRED, estimates
from mce.metrics.predictions import Predictions
from mce.metrics.scoring import adjusted, measure, score
from mce.metrics.standard import LARGE_GROUP, METRICS
from mce.spec import digest
from mce.storage import Folder
from mce.store.records import Metrics, RunRecord, unpack_stored
from mce.store.reference import Reference, StoredReference
from mce.store.state import StoredMetric, StudyState
from mce.tasks import get_task
from mce.tasks.base import SPLITS

# Raise this when a metric's or a diagnostic's values change. A new standard metric needs no raise.
EVALUATION = 2


def scoring_version(task: str) -> dict[str, int | str]:
    """Names the code that scores a task's runs today: mce's, and any in the task's `metrics`."""
    code = plugins.metrics_hash(get_task(task).protocol)
    return _standard_version() | {"task": code, "large_group": LARGE_GROUP}


def _standard_version() -> dict[str, int | str]:
    return {"evaluation": EVALUATION, "metrics": " ".join(sorted(METRICS))}


class Scorer:
    """For the runs of one task. What it has to work out, it stores if `keep`.

    `own` are the user's metrics, and `functions` the same with their functions, where this process
    has those. Workers never do: the study's own process applies them, and any `reference`.
    """

    def __init__(
        self,
        task: str,
        version: Mapping[str, int | str] | None = None,
        own: Sequence[StoredMetric] = (),
        functions: Sequence[Metric] = (),
        keep: bool = False,
        reference: StoredReference | None = None,
    ) -> None:
        self.reference = reference
        self.task, self.functions, self.keep = task, functions, keep
        self.version = version or scoring_version(task)
        self.own_version = {metric.name: metric.code for metric in own}

    @classmethod
    def of_stored_study(
        cls, state: StudyState, dataset: str, reference: StoredReference | None
    ) -> Self:
        """Read what the study scored, which needs none of the user's code.

        If mce's metrics have changed since, the runs are scored again where the task can be loaded.
        """
        task, version = state.datasets[dataset].task, state.datasets[dataset].scoring
        if not _standard_version().items() <= version.items():
            with contextlib.suppress(InputError):
                version = scoring_version(task)
        return cls(task, version, state.own_metrics, keep=True, reference=reference)

    def scores(self, folder: Folder, record: RunRecord) -> Metrics | None:
        """By split and metric. None while it lacks the reference, or the user's metrics."""
        evaluation = record.spec.evaluation
        outputs = functools.cache(lambda: read_outputs(folder, record))

        def file(kind: str, version: Mapping[str, object]) -> str:
            return f"{record.attempt}.{kind}-{digest({**version, **evaluation.values})}.json"

        stored = _read_scores(folder, file("metrics", self.version))
        scores = stored or self._task_scores(outputs(), evaluation)
        if not stored and self.keep:
            with contextlib.suppress(OSError):  # any reader can work them out again
                folder.write(file("metrics", scoring_version(self.task)), json.dumps(scores))
        if self.reference is not None:
            inferred_file = file(
                "inferred", {"reference": self.reference.key, "form": 2, **_standard_version()}
            )
            stored, reference = _read_scores(folder, inferred_file), self.reference.find()
            if reference is None:
                return None
            estimated = stored or {
                INFERRED: estimates(*in_domain(outputs(), evaluation, reference)[:2])
            }
            if not stored and self.keep:
                with contextlib.suppress(OSError):
                    folder.write(inferred_file, json.dumps(estimated))
            scores |= estimated
        if not self.own_version:
            return scores

        own_file = file("own-metrics", {"own metrics": self.own_version})
        stored = _read_scores(folder, own_file)
        if not (stored or self.functions):
            return None
        own = stored or self._own_scores(outputs(), evaluation)
        if not stored and self.keep:
            folder.write(own_file, json.dumps(own))
        for split, found in scores.items():
            for name in found.keys() & self.own_version.keys():
                raise InputError(f"{self.task} already reports {name}. Rename your metric.")
            found.update(own.get(split, {}))
        return scores

    def _task_scores(self, splits: Mapping[str, Predictions], evaluation: Evaluation) -> Metrics:
        evaluation = evaluation.resolved(splits["id_dev"])
        return {
            split: score(functools.partial(task_metrics, self.task, split), predictions, evaluation)
            for split, predictions in splits.items()
        }

    def _own_scores(self, splits: Mapping[str, Predictions], evaluation: Evaluation) -> Metrics:
        evaluation = evaluation.resolved(splits["id_dev"])
        return {
            split: measure(self.functions, adjusted(predictions, evaluation))
            for split, predictions in splits.items()
        }


def in_domain(
    splits: Mapping[str, Predictions], evaluation: Evaluation, reference: Reference
) -> tuple[Predictions, Tensor, str]:
    """Give the predictions from which `inferred` is worked out, the guesses, and their split."""
    split = FOLDS if FOLDS in splits else "id_dev"
    predictions = adjusted(splits[split], evaluation.resolved(splits["id_dev"]))
    return predictions, reference.guesses(split), split


def task_metrics(task: str, split: str, predictions: Predictions) -> dict[str, float]:
    """The usual splits also get the standard metrics that the task leaves out."""
    with plugins.users_code(f"The metrics of {task}"):
        given = get_task(task).protocol.metrics(predictions)
    try:
        found = {name: float(value) for name, value in given.items()}
    except (AttributeError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"The metrics of {task} must be a dict from name to number ({error})."
        ) from error
    if split not in SPLITS:
        return found
    left_out = [metric for metric in METRICS.values() if metric.name not in found]
    return found | measure(left_out, predictions)


def _read_scores(folder: Folder, name: str) -> Metrics | None:
    """None if they are missing or damaged."""
    try:
        scores: Metrics = json.loads(folder.read(name) or b"")
    except ValueError:
        return None
    return scores


def read_outputs(folder: Folder, record: RunRecord) -> dict[str, Predictions]:
    """By split, before any evaluation setting."""
    name = f"{record.attempt}.outputs.safetensors"
    splits = unpack_stored(folder.read(name), folder / name)["splits"]
    return {split: Predictions(**tensors) for split, tensors in splits.items()}
