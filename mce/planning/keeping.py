"""Turns `keep_best` into a run's setting, which names the metric and the split."""

from collections.abc import Mapping

from mce.errors import InputError, unknown
from mce.methods import get_method
from mce.metrics import inferred
from mce.metrics.standard import METRICS
from mce.planning.checks import check_inferable
from mce.planning.objective import StudyMetrics
from mce.spec import OwnObjective, kept_by
from mce.tasks.base import DEV_SPLITS, Source
from mce.training.best import check_metric, read_keep_best

FLAGS = {metric.name: flag for flag, metric in METRICS.items()}


def spelled_out(text: str, metrics: StudyMetrics, split: str) -> str:
    """As `METRIC@SPLIT`, so that a run's key says what chose its checkpoint."""
    metric, split = read_keep_best(text, metrics.selected.name, split)
    return f"{FLAGS.get(metric, metric)}@{split}"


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
