"""Reads a study's data sets, once its options have been checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from mce.data.dataset import column_values
from mce.errors import InputError, MissingDataError
from mce.options import Study
from mce.planning.checks import check_options
from mce.planning.objective import study_metrics
from mce.planning.overrides import check_names, settings_at
from mce.settings import Value
from mce.spec import DataSize
from mce.tasks import OWN_DATA_TASKS, find_source, get_task
from mce.tasks.base import SPLITS, Source

MOST_DOMAINS = 50


@dataclass(frozen=True)
class Dataset:
    """Is a task with one set of splits.

    `holdout` is the held-out domain, and `levels` are the data settings that the study varies.
    `columns` are its data options. Data sets of one `family` differ only in their `levels`.
    """

    task: str
    source: Source
    family: str
    columns: Mapping[str, Sequence[str]]
    holdout: str
    levels: Mapping[str, Value]

    @property
    def size(self) -> DataSize:
        overview = self.source.overview
        is_pair = self.task == "text" and len(cast(list, self.source.recipe["inputs"])) == 2
        return DataSize(
            overview.size("train") if overview else 0,
            self.source.classes,
            len(self.source.shortcuts),
            is_pair,
        )


def data_settings(study: Study) -> set[str]:
    """Name the settings that change the examples of the study's tasks."""
    return {name for task in study.tasks for name in get_task(task).data.DataConfig.model_fields}


def read_datasets(
    study: Study, methods: Sequence[str], variations: Sequence[Mapping[str, Value]] = ({},)
) -> dict[str, Dataset]:
    """Read each task's data, with each domain held out and with each variation of its settings.

    A wrong setting is refused first, since reading is slow.
    """
    check_options(study, methods)
    study_metrics(study)
    check_names(study.settings.keys() - data_settings(study), study.tasks, methods)
    for task in study.tasks:
        for method in methods:
            settings_at(study, task, method, {})
    datasets = {}
    for task in study.tasks:
        for family, columns in _families(study, task).items():
            holdout = ", ".join(item.rpartition("=")[2] for item in columns.get("holdout", ()))
            if study.leave_one_out:
                holdout = columns["holdout"][-1].removeprefix(f"{study.leave_one_out}=")
            for levels in variations:
                seed = {"split-seed": [str(levels["split_seed"])]} if "split_seed" in levels else {}
                varied = replace(
                    study, columns={**columns, **seed}, settings={**study.settings, **levels}
                )
                name = " ".join([family, *(f"{key}={level}" for key, level in levels.items())])
                source = _source(task, varied)
                datasets[name] = Dataset(task, source, family, varied.columns, holdout, levels)
    return datasets


def _families(study: Study, task: str) -> dict[str, Mapping[str, Sequence[str]]]:
    """Give the data options for each held-out domain, by the name that reports show."""
    column = study.leave_one_out
    if column is None:
        return {task: study.columns}
    if task not in OWN_DATA_TASKS:
        raise InputError("--leave-one-out is for the tasks image, text and table only.")
    if study.tune_on == "ood_dev" or "holdout" in study.columns:
        raise InputError(
            "--leave-one-out holds out each domain itself, and chooses without it. "
            "Leave out --holdout and --tune-on ood_dev."
        )
    domains = column_values(study.data, task, study.columns, column)
    if not 2 <= len(domains) <= MOST_DOMAINS:
        raise InputError(
            f"--leave-one-out takes a column with 2 to {MOST_DOMAINS} values, and {column} has "
            f"{len(domains):,}. Name the column of domains."
        )
    held_out = (f"{column}={domain}" for domain in domains)
    return {f"{task} ({item})": {**study.columns, "holdout": [item]} for item in held_out}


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
