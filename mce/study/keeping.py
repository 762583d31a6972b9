"""`keep_best` in a study: from its objective to a run's setting, and from that to a score."""

import math
from collections.abc import Mapping

from mce import plugins
from mce.errors import InputError, unknown
from mce.methods import get_method
from mce.metrics import inferred
from mce.metrics.own import make_metric
from mce.metrics.predictions import Predictions
from mce.metrics.standard import METRICS
from mce.study.checks import check_inferable
from mce.study.data import StoredData
from mce.study.declaration import Study
from mce.study.objective import StudyMetrics
from mce.study.reference import Reference
from mce.study.scorer import task_metrics
from mce.study.spec import OwnObjective, RunSpec
from mce.study.tuning import tunes_equally
from mce.tasks.base import DEV_SPLITS, Source
from mce.tasks.parts import PreparedTask
from mce.training.best import INFERRED, Merit, check_metric, read_keep_best

FLAGS = {metric.name: flag for flag, metric in METRICS.items()}


def spelled_out(text: str, metrics: StudyMetrics, split: str) -> str:
    """As `METRIC@SPLIT`, so that a run's key says what chose its checkpoint."""
    metric, split = read_keep_best(text, metrics.selected.name, split)
    return f"{FLAGS.get(metric, metric)}@{split}"


def tunes_with_best(study: Study, metrics: StudyMetrics, frozen: bool) -> bool:
    """Whether searched settings keep their best checkpoint without being asked to.

    Not by a user's own metric, since the workers would then have to import it. In `mce auto`,
    heads on frozen features go on to their optimum.
    """
    if study.kind == "auto" and frozen:
        return False
    return tunes_equally(study) and metrics.selected.name in FLAGS


def kept_by(settings: Mapping[str, object]) -> tuple[str, str]:
    """The metric and the split of a run's settings. Both are empty if it keeps its last step."""
    metric, _, split = str(settings.get("keep_best") or "").partition("@")
    return metric, split


def reads_reference(method: str, settings: Mapping[str, object]) -> bool:
    return get_method(method).needs_reference or kept_by(settings)[1] == inferred.INFERRED


def check_keeping(
    task: str, method: str, settings: Mapping[str, object], metrics: StudyMetrics, source: Source
) -> None:
    """Refuse a choice, or a refit, on anything but a dev split of this task."""
    cls, (metric, split) = get_method(method), kept_by(settings)
    config = cls.Config.pick(settings)
    whole_test = source.overview and not source.hard and "ood_dev" not in source.splits
    dev_splits = ["id_dev"] if whole_test else DEV_SPLITS
    for setting, name, known in (
        ("keep_best", split, [*dev_splits, inferred.INFERRED]),
        ("refit_on", cls.refit_split(config), dev_splits),
    ):
        if name and name not in known:
            raise unknown(f"dev split of {task} for {setting}:", name, known)
    if split == inferred.INFERRED:
        check_inferable(metric)
    if metric:
        check_metric(metric, cls.infers_groups(config), [own.name for own in metrics.own])
    if metric in METRICS:
        try:
            StudyMetrics(METRICS[metric], []).check(task, source)
        except InputError as error:
            raise InputError(str(error).replace("--select", "keep_best")) from None


def own_objective(settings: Mapping[str, object], metrics: StudyMetrics) -> OwnObjective | None:
    for own in metrics.own:
        if own.name == kept_by(settings)[0]:
            function, code, _ = own.code()
            return OwnObjective(
                function=str(function),
                code=str(code),
                greater_is_better=own.greater_is_better,
                probabilities=own.probabilities,
                pos_label=None if own.pos_label is None else str(own.pos_label),
            )
    return None


def merit_of(
    spec: RunSpec, task: PreparedTask, data: StoredData, reference: Reference | None
) -> Merit | None:
    """The number that the study will report for that split, signed so that more is better."""
    name, split = kept_by(spec.settings)
    if name in ("", INFERRED):
        return None
    if split == inferred.INFERRED:
        assert reference is not None
        return lambda found: inferred.estimate(split, METRICS[name].name, found, reference.id_dev)
    own, members = spec.own_objective, data.members(split)
    if own is None:
        metric = METRICS[name]
    else:
        metric = make_metric(
            plugins.load_function(own.function),
            name,
            greater_is_better=own.greater_is_better,
            probabilities=own.probabilities,
            pos_label=own.pos_label,
        ).metric(task.labels())

    def merit(found: Predictions) -> float:
        found = found._replace(members=members)
        if own is not None and metric.function is not None:
            return metric.merit(metric.function(found))
        scores = task_metrics(spec.task, split, found)
        return metric.merit(scores.get(metric.chosen_by(scores), math.nan))

    return merit
