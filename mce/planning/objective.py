"""From `--select` and `--metric` to the metrics of a study, and whether its tasks can give them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from mce.analysis.groups import WEIGHTED
from mce.errors import InputError, unknown
from mce.metrics.base import Metric
from mce.metrics.own import OwnMetric, make_metric
from mce.metrics.standard import METRICS
from mce.options import Study
from mce.plugins import is_import_path
from mce.spec import digest
from mce.store.state import StoredMetric
from mce.tasks import get_task
from mce.tasks.base import Source


class StudyMetrics(NamedTuple):
    """The metric that selects, and the user's own, of which it may be one."""

    selected: Metric
    own: list[OwnMetric]

    def stored(self) -> list[StoredMetric]:
        return [
            StoredMetric(
                name=metric.name,
                greater_is_better=metric.greater_is_better,
                bounds=metric.bounds,
                code=digest(metric.code()),
            )
            for metric in self.own
        ]

    def identity(self) -> dict[str, object]:
        """For a search's key: all about the selected metric that changes what is suggested."""
        for metric in self.own:
            if metric.name == self.selected.name:
                return {"metric": [metric.code(), metric.greater_is_better]}
        return {} if self.selected.name == "accuracy" else {"metric": self.selected.name}

    def check(self, task: str, source: Source) -> None:
        """Refuse a metric that this task's runs would not have."""
        has_classes = get_task(task).models.likelihood == "softmax"
        for metric in (self.selected, *(own.metric(source.labels) for own in self.own)):
            if metric.needs == "classes" and not has_classes:
                usable = ", ".join(name for name, m in METRICS.items() if m.needs != "classes")
                raise InputError(
                    f"{metric.name} needs one label an example, and {task} scores many answers. "
                    f"Its metrics are {usable}."
                )
            has_groups = source.group_names or source.train_groups
            if metric.needs == "groups" and source.fingerprint and not has_groups:
                raise InputError(f"{task} has no groups. Choose another --select.")


def study_metrics(study: Study) -> StudyMetrics:
    given, select = study.metrics, study.select or "accuracy"
    if select == "f1" and study.positive is not None:  # the standard one averages over the classes
        select = make_metric("sklearn.metrics:f1_score", bounds=(0, 1))
    if isinstance(given, Mapping):
        own = [make_metric(function, name) for name, function in given.items()]
    elif isinstance(given, str) or callable(given):
        own = [make_metric(given)]
    else:
        own = [make_metric(function) for function in given]

    if not isinstance(select, str) or is_import_path(select):
        # If it is also listed, that entry says what it is called and which way is better.
        listed = [metric for metric in own if metric.function is select]
        chosen = listed[0] if listed else make_metric(select)
        own.append(chosen)
        select = chosen.name
    own = [
        replace(metric, pos_label=study.positive) if metric.pos_label is None else metric
        for metric in own
    ]
    own = [metric for place, metric in enumerate(own) if metric not in own[:place]]

    by_name = METRICS | {metric.name: metric for metric in METRICS.values()}
    for metric in own:
        if metric.name in by_name or metric.name == WEIGHTED.name:
            raise InputError(
                f"There is already a metric called {metric.name}. Rename your function, or give "
                "it another name with mce.make_metric."
            )
        by_name[metric.name] = metric.metric()
    if select not in by_name:
        raise unknown("selection", select, [*METRICS, *(metric.name for metric in own)])
    return StudyMetrics(by_name[select], own)
