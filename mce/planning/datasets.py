"""Reads a study's data sets, once its options have been checked."""

from collections.abc import Sequence
from dataclasses import dataclass

from mce.errors import MissingDataError
from mce.options import Study
from mce.planning.checks import check_options
from mce.planning.objective import study_metrics
from mce.planning.overrides import check_names, settings_at
from mce.spec import DataSize
from mce.tasks import find_source, get_task
from mce.tasks.base import SPLITS, Source


@dataclass(frozen=True)
class Dataset:
    """A task with one set of splits."""

    task: str
    source: Source

    @property
    def size(self) -> DataSize:
        overview = self.source.overview
        return DataSize(overview.size("train") if overview else 0, self.source.classes)


def read_datasets(study: Study, methods: Sequence[str]) -> dict[str, Dataset]:
    """Read each task's data, by name. A wrong setting is refused first, since reading is slow."""
    check_options(study, methods)
    study_metrics(study)
    of_data = {name for task in study.tasks for name in get_task(task).data.DataConfig.model_fields}
    check_names([key for key in study.settings if key not in of_data], study.tasks, methods)
    for task in study.tasks:
        for method in methods:
            settings_at(study, task, method, {})
    return {task: Dataset(task, _source(task, study)) for task in study.tasks}


def _source(task: str, study: Study) -> Source:
    """Find the data. A plan that is only shown can do without files that were not given."""
    cut_test = study.tune_on == "ood_dev"
    try:
        return find_source(task, study.preset, study.data, study.columns, cut_test, study.settings)
    except MissingDataError:
        if not study.dry_run or study.data is not None:
            raise
        splits, streamed = dict.fromkeys(SPLITS, list), study.preset == "paper"
        return Source("", splits, "files that --data must name", classes=2, streamed=streamed)
