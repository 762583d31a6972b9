"""Resolves a method and its parameters to full settings, a candidate and a run's spec."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from mce.errors import InputError
from mce.methods import get_method
from mce.methods.reference import REFERENCE
from mce.metrics.base import Metric
from mce.metrics.inferred import INFERRED, SUITED_METRICS
from mce.metrics.standard import METRICS
from mce.options import Study
from mce.planning.checks import check_inferable, check_method, check_reference
from mce.planning.datasets import Dataset, read_datasets
from mce.planning.keeping import check_keeping, own_objective, spelled_out
from mce.planning.objective import StudyMetrics, study_metrics
from mce.planning.overrides import fixed_settings, reference_settings, settings_at
from mce.planning.spaces import Spaces
from mce.settings import Value
from mce.spec import (
    RunSpec,
    bias_model_of,
    infers_groups,
    kept_by,
    method_revision,
    resolve_settings,
)
from mce.store.state import Candidate
from mce.tasks import get_task, task_and_method_hash
from mce.training.config import TrainConfig
from mce.training.unused import unused_settings


@dataclass(frozen=True)
class Configs:
    """A function of a study's options and its data alone.

    With `keeps_best`, searched configs keep their best checkpoint without being asked to.
    """

    study: Study
    datasets: Mapping[str, Dataset]
    metrics: StudyMetrics
    tune_on: str
    keeps_best: bool

    @classmethod
    def read(cls, study: Study, methods: Sequence[str], **options: bool) -> Self:
        """Read the study's data, and go on as `of` does."""
        return cls.of(study, read_datasets(study, methods), **options)

    @classmethod
    def of(
        cls,
        study: Study,
        datasets: Mapping[str, Dataset],
        keeps_best: bool = False,
        infers: bool = True,
    ) -> Self:
        """Settle what the study chooses by. If it `infers`, it estimates a missing `ood_dev`."""
        metrics, tune_on = study_metrics(study), study.tune_on
        for dataset in datasets.values():
            metrics.check(dataset.task, dataset.source)
        if tune_on is None and all(
            "ood_dev" in d.source.splits or not d.source.overview for d in datasets.values()
        ):
            tune_on = "ood_dev"
        tune_on = tune_on or (
            INFERRED if infers and metrics.selected in SUITED_METRICS else "id_dev"
        )
        if tune_on == INFERRED:
            check_inferable(metrics.selected.name)
        # Not by a user's own metric, since the workers would then have to import it.
        keeps_best &= metrics.selected in METRICS.values()
        return cls(study, datasets, metrics, tune_on, keeps_best)

    def defaults(self, methods: Sequence[str], spaces: Mapping[str, Spaces]) -> list[Candidate]:
        """Make each method's untuned candidate on each data set, named by its searched settings."""
        return [
            self.candidate(name, method, self.untuned(name, method, axes))
            for name, dataset in self.datasets.items()
            for method in dict.fromkeys(methods)
            for axes in [self._naming(dataset, method, spaces)]
        ]

    def _naming(self, dataset: Dataset, method: str, spaces: Mapping[str, Spaces]) -> list[str]:
        if get_method(method).exact:  # it tunes itself
            return ["bias"] if dataset.source.shortcuts else []
        return list(spaces.get(dataset.task, {}).get(method, {}))

    def untuned(self, dataset: str, method: str, names: Iterable[str]) -> dict[str, Value]:
        """Say where the untuned method lies on these axes."""
        data, params = self.datasets[dataset], {}
        settings = settings_at(self.study, data.task, method, {}, data.size)
        for name in names:
            value = settings[name]
            if not isinstance(value, Value):
                raise InputError(
                    f"{name} is no number or word, so it cannot be searched. Use --set."
                )
            params[name] = value
        return params

    def effective(self, dataset: str, method: str, params: Mapping[str, Value]) -> dict[str, Value]:
        """Leave out the parameters that have no effect, such as Adam's momentum."""
        settings = settings_at(
            self.study, self.datasets[dataset].task, method, params, self.datasets[dataset].size
        )
        unused = unused_settings(method, settings)
        return {name: value for name, value in params.items() if name not in unused}

    def settings(
        self, dataset: str, method: str, params: Mapping[str, object], chosen_on: str | None = None
    ) -> dict[str, object]:
        """Resolve all of a config's settings.

        `chosen_on` is the split that judges a searched one.
        """
        data, study = self.datasets[dataset], self.study
        task, source = data.task, data.source
        settings = settings_at(study, task, method, params, data.size)
        given = {*params, *fixed_settings(study, task, method)}
        # Given the column, a model would learn to undo the bias model with it.
        is_whole = float(str(settings.get("strength", 1))) >= 1
        if source.shortcuts and task == "table" and "hide_shortcut" not in given:
            settings["hide_shortcut"] = is_whole and bias_model_of(method, settings) == "reference"
        if get_method(method).exact:
            return settings
        # For a user's data, the preset's batch grows to hold every class.
        may_grow = source.overview and "batch_size" not in given
        if may_grow and TrainConfig.pick(settings).batch_size < source.classes:
            settings["batch_size"] = source.classes
        if chosen_on and self.keeps_best and "keep_best" not in given:
            settings["keep_best"] = "true"
        if settings["keep_best"]:
            split = chosen_on or self.tune_on
            settings["keep_best"] = spelled_out(str(settings["keep_best"]), self.metrics, split)
        if infers_groups(method, settings) and not settings["twin_lr"]:
            # Not the searched rate, so that all configs share one pair of twins.
            settings["twin_lr"] = settings_at(study, task, method, {})["lr"]
        check_keeping(task, method, settings, self.metrics, source)
        return settings

    def candidate(
        self, dataset: str, method: str, params: Mapping[str, Value], rule: str = "default"
    ) -> Candidate:
        """Make a config to be tested. `rule` is `default`, or the split on which it was chosen."""
        task, params = self.datasets[dataset].task, self.effective(dataset, method, params)
        settings = self.settings(dataset, method, params, None if rule == "default" else rule)
        cls, inferred = get_method(method), infers_groups(method, settings)
        given = fixed_settings(self.study, task, method, params).keys() | params.keys()
        given |= {name for name in ("keep_best", "twin_lr") if settings.get(name)}
        used = (rule, kept_by(settings)[1], cls.refit_split(cls.Config.pick(settings)))
        tuned = {name: value for name, value in params.items() if name in cls.space}
        is_published = self.study.preset == "paper" and rule in ("default", "ood_dev")
        is_published = is_published and _is_protocol(task, method, settings, tuned)
        published = get_task(task).protocol.published(method, rule != "default")
        candidate = Candidate(
            dataset=dataset,
            method=method,
            rule=rule,
            starred="ood_dev" in used or (rule == "default" and cls.tuned_by_paper),
            needs_groups=(cls.needs_groups and not inferred)
            or bias_model_of(method, settings) == "groups",
            exact=cls.exact,
            infers_groups=inferred,
            published=published if is_published else {},
            params=params,
            changed={name: value for name, value in settings.items() if name in given},
            settings=settings,
        )
        check_method(candidate, self.datasets[dataset].task, self.datasets[dataset].source)
        return candidate

    def spec(self, dataset: str, method: str, settings: dict[str, object], seed: int) -> RunSpec:
        task, source = self.datasets[dataset].task, self.datasets[dataset].source
        models, reference = get_task(task).models, self.reference_for(dataset, method, settings)
        return RunSpec(
            task=task,
            method=method,
            settings=settings,
            seed=seed,
            data=source.fingerprint,
            code=task_and_method_hash(task, method) + models.weights_hash(settings),
            method_revision=method_revision(method, settings),
            task_revision=models.revision(settings),
            own_objective=own_objective(settings, self.metrics),
            reference=reference.key if reference else "",
        )

    def reference(self, dataset: str, of_groups: bool = False) -> RunSpec:
        """Specify the cross-fitted bias model, which no method and no search changes."""
        data = self.datasets[dataset]
        check_reference(data.task, data.source)
        settings = reference_settings(self.study, data.task, data.size)
        if of_groups:  # a group's name is its label, and then its attributes
            labels = sorted(map(str, data.source.recipe["labels"]), key=len, reverse=True)  # type: ignore[call-overload]
            names = [
                re.sub("|".join(f"^{re.escape(label)}, " for label in labels), "", n)
                for n in data.source.group_names
            ]
            settings |= {"view": "groups", "attributes": [names.index(name) for name in names]}
        return self.spec(dataset, REFERENCE, settings, 0)

    def reference_for(
        self, dataset: str, method: str, settings: Mapping[str, object]
    ) -> RunSpec | None:
        """Specify the bias model that such a run reads, if any."""
        bias = bias_model_of(method, settings)
        is_read = bias or kept_by(settings)[1] == INFERRED
        return self.reference(dataset, bias == "groups") if is_read else None

    def own_metrics(self, dataset: str) -> list[Metric]:
        """Bind the user's metrics to the labels as this data set has them."""
        return [own.metric(self.datasets[dataset].source.labels) for own in self.metrics.own]


def _is_protocol(
    task: str, method: str, settings: dict[str, object], tuned: dict[str, Value]
) -> bool:
    try:
        return settings == resolve_settings(task, method, "paper", tuned)
    except InputError:  # the task has no default for a setting that the user gave
        return False
