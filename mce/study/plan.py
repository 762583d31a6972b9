"""From a declaration to checked settings, searches and run keys, before any long work."""

import dataclasses
import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence

from mce.errors import InputError, MissingDataError
from mce.methods import get_method
from mce.methods.reference import REFERENCE
from mce.metrics.base import Metric
from mce.metrics.inferred import INFERRED
from mce.settings import Value
from mce.storage import without_credentials
from mce.study.auto import suited_to
from mce.study.checks import (
    check_audit,
    check_choices,
    check_inferable,
    check_method,
    check_reference,
    check_search,
    check_softmax,
)
from mce.study.declaration import BASELINE, MAX_ID_LOSS, PRESETS, Audit, Auto, SingleRun, Study
from mce.study.freezing import check_encoder_axes, frozen_by_default
from mce.study.keeping import (
    check_keeping,
    kept_by,
    own_objective,
    reads_reference,
    spelled_out,
    tunes_with_best,
)
from mce.study.objective import study_metrics
from mce.study.overrides import (
    check_names,
    default_params,
    for_method,
    reference_settings,
    searched_axes,
    settings_at,
)
from mce.study.scorer import scoring_version
from mce.study.searches import Spaces, give_key, searched_together, sized_search
from mce.study.spec import (
    DataSize,
    RunSpec,
    digest,
    infers_groups,
    method_revision,
    resolve_settings,
)
from mce.study.state import Finalist, MethodNotes, SearchState, StudyState, TaskState
from mce.study.store import Store
from mce.study.tuning import tunes_equally
from mce.study.tuning_split import tuning_split
from mce.tasks import find_source, get_task, task_and_method_hash
from mce.tasks.base import SPLITS, Source
from mce.training.config import TrainConfig


class Plan:
    """`without_data` lets a plan that is only shown do without files that were not given."""

    study: Study
    defaults: list[Finalist]

    def __init__(
        self, study: Study, without_data: bool = False, store: Store | None = None
    ) -> None:
        check_choices(study)
        self.store = store
        self.budget, self.warnings = PRESETS[study.preset], list[str]()
        self.tasks = _names(study.tasks, "task")
        if isinstance(study, SingleRun) and not study.methods:
            # On a table, the weak model can learn the real signal, and MCE would then drop it.
            study = dataclasses.replace(
                study, methods=[BASELINE if "table" in self.tasks else "mce"]
            )
        self.sources: dict[str, Source] = {}
        self.tune_on = "id_dev"  # until the data says which dev splits it has
        self._references: dict[str, RunSpec] = {}
        # A wrong setting is refused before the data is read.
        self._declare(frozen_by_default(study, self.tasks))
        self.sources = {task: _source(task, study, without_data) for task in self.tasks}
        if isinstance(study, Auto):
            (task,) = self.tasks
            is_frozen = settings_at(self.study, task, BASELINE, {}).get("freeze") is True
            self.study = suited_to(self.study, self.sources[task], is_frozen)
        self.metrics = study_metrics(self.study)
        for task, source in self.sources.items():
            self.metrics.check(task, source)
        self.tune_on, notes = tuning_split(self.study, self.sources, self.metrics.selected, store)
        self.warnings += notes
        if self.tune_on == INFERRED:
            check_inferable(self.metrics.selected.name)
        spaces = self._declare(self.study)
        for finalist in self.defaults:
            check_method(finalist, self.sources[finalist.task])
        searches = [
            self._search(task, together)
            for task in self.tasks
            for together in searched_together(self.study, spaces[task])
        ]
        self.state = self._state(searches)

    def _declare(self, study: Study) -> dict[str, Spaces]:
        """Take the study's methods, metrics and defaults. Returns the axes, by task and method."""
        self.study, self.metrics = study, study_metrics(study)
        self.methods = self.compared = _names(study.methods, "method")
        if isinstance(study, Audit):
            check_audit(self.tasks[0], self.methods[0])
        if not isinstance(study, SingleRun):
            self.compared = list(dict.fromkeys([*self.methods, BASELINE]))
        of_data = {
            name for task in self.tasks for name in get_task(task).data.DataConfig.model_fields
        }
        check_names(
            [key for key in study.settings if key not in of_data], self.tasks, self.compared
        )
        tuned = self.compared if tunes_equally(study) else self.methods
        check_names(study.space, self.tasks, tuned)
        spaces = self._spaces(tuned)
        self.defaults = self._defaults(spaces)
        return spaces

    def _spaces(self, methods: Sequence[str]) -> dict[str, Spaces]:
        return {
            task: {method: searched_axes(self.study, task, method) for method in methods}
            for task in self.tasks
        }

    def _defaults(self, spaces: dict[str, Spaces]) -> list[Finalist]:
        found = []
        for task, method in itertools.product(self.tasks, self.compared):
            params = self._default_params(task, method, spaces[task].get(method, {}))
            found.append(self.finalist(task, method, params))
        return found

    def _default_params(self, task: str, method: str, names: Iterable[str]) -> dict[str, Value]:
        return default_params(self.study, task, method, names, self._size(task))

    def _size(self, task: str) -> DataSize:
        source = self.sources.get(task)
        if source is None:
            return DataSize()
        return DataSize(source.overview.size("train") if source.overview else 0, source.classes)

    def _state(self, searches: list[SearchState]) -> StudyState:
        study, finalists = self.study, self.defaults
        if isinstance(study, Auto):  # it tests only the remedy that wins its search
            finalists = [finalist for finalist in finalists if finalist.method == BASELINE]
        count = study.confirm_seeds or study.seeds or self.budget.confirm_seeds
        seeds = [study.seed] if isinstance(study, SingleRun) else list(range(count))
        # More seeds or trials continue a study, so their number is no part of its identity.
        identity = [
            self.spec(finalist.task, finalist.method, finalist.settings, seeds[0]).id
            for finalist in finalists
        ]
        if study.average_seeds:
            check_softmax(self.tasks[0], "--average-seeds")
        name = re.sub(r"[^A-Za-z0-9_-]", "_", study.name)[:40]
        return StudyState(
            id=f"{name}-{digest([identity, [search.key for search in searches]])[:8]}",
            name=study.name,
            kind=study.kind,
            preset=study.preset,
            data=os.fspath(study.data) if isinstance(study.data, str | os.PathLike) else None,
            data_by_split=_paths_by_split(study.data),
            data_given=study.data is not None,
            columns={
                flag: list(map(without_credentials, names)) for flag, names in study.columns.items()
            },
            tune_on=self.tune_on,
            metric=self.metrics.selected.name,
            own_metrics=self.metrics.stored(),
            max_id_loss=self._max_id_loss(),
            average_seeds=study.average_seeds,
            seeds=seeds,
            tasks={
                task: TaskState(
                    data=source.fingerprint,
                    description=source.description,
                    tables=get_task(task).protocol.tables,
                    captions=get_task(task).data.captions,
                    group_names=list(source.group_names),
                    hard=source.hard,
                    scoring=scoring_version(task),
                    overview=source.overview,
                    models=self._models(task, self.defaults),
                    reference=self.reference(task).key if self._needs_reference(task) else "",
                )
                for task, source in self.sources.items()
            },
            searches=searches,
            arms=finalists,
            method_notes=MethodNotes.of(self.compared),
        )

    def _max_id_loss(self) -> float | None:
        study = self.study
        if isinstance(study, SingleRun):
            return None
        if study.max_id_loss is None and (isinstance(study, Auto) or self.tune_on == INFERRED):
            return MAX_ID_LOSS
        return study.max_id_loss

    def _needs_reference(self, task: str) -> bool:
        """`_references` has it if any run that was planned so far reads it."""
        return self.tune_on == INFERRED or task in self._references

    def reference(self, task: str) -> RunSpec:
        """The task's weak model, as `--set` leaves it. No method and no search changes it."""
        if task not in self._references:
            check_reference(task, self.sources[task])
            settings = reference_settings(self.study, task, self._size(task))
            self._references[task] = self.spec(task, REFERENCE, settings, 0)
        return self._references[task]

    def _models(self, task: str, finalists: list[Finalist]) -> list[str]:
        describe, source = get_task(task).models.describe, self.sources[task]
        if source.overview is None:
            return []
        found = (describe(each.settings, source) for each in finalists if each.task == task)
        return list(dict.fromkeys(found))

    def settings(
        self, task: str, method: str, params: Mapping[str, object], chosen_on: str | None = None
    ) -> dict[str, object]:
        """`chosen_on` is the dev split that judges a searched setting."""
        source, size = self.sources.get(task), self._size(task)
        settings = settings_at(self.study, task, method, params, size)
        given = {*params, *for_method(self.study.settings, method)}
        # For a user's data, the preset's batch grows to hold every class.
        classes = source.classes if source and source.overview and "batch_size" not in given else 0
        if TrainConfig.pick(settings).batch_size < classes:
            grown = {**params, "batch_size": classes}
            settings = settings_at(self.study, task, method, grown, size)
        unasked = tunes_with_best(self.study, self.metrics, settings.get("freeze") is True)
        if chosen_on and "keep_best" not in given and unasked:
            settings["keep_best"] = "true"
        if settings["keep_best"]:
            split = chosen_on or self.tune_on
            settings["keep_best"] = spelled_out(str(settings["keep_best"]), self.metrics, split)
        if infers_groups(method, settings) and not settings["twin_lr"]:
            # Not the searched rate, so that all settings share one pair of twins.
            settings["twin_lr"] = settings_at(self.study, task, method, {})["lr"]
        if source is not None:
            check_keeping(task, method, settings, self.metrics, source)
        return settings

    def finalist(
        self, task: str, method: str, params: dict[str, Value], rule: str = "default"
    ) -> Finalist:
        if isinstance(self.study, Auto):  # of its many axes, only the changed ones are named
            untuned = self._default_params(task, method, params)
            params = {name: value for name, value in params.items() if value != untuned[name]}
        settings = self.settings(task, method, params, None if rule == "default" else rule)
        cls, inferred = get_method(method), infers_groups(method, settings)
        given = for_method(self.study.settings, method).keys() | params.keys()
        given |= {name for name in ("keep_best", "twin_lr") if settings.get(name)}
        used = (rule, kept_by(settings)[1], cls.refit_split(cls.Config.pick(settings)))
        tuned = {name: value for name, value in params.items() if name in cls.space}
        as_published = (
            self.study.preset == "paper"
            and rule in ("default", "ood_dev")
            and _is_protocol(task, method, settings, tuned)
        )
        return Finalist(
            task=task,
            method=method,
            rule=rule,
            starred="ood_dev" in used or (rule == "default" and cls.tuned_by_paper),
            needs_groups=cls.needs_groups and not inferred,
            infers_groups=inferred,
            published=get_task(task).protocol.published(method, rule != "default")
            if as_published
            else {},
            params=params,
            changed={name: value for name, value in settings.items() if name in given},
            settings=settings,
        )

    def own_metrics(self, task: str) -> list[Metric]:
        """The user's metrics, which get the labels as this task's data has them."""
        return [own.metric(self.sources[task].labels) for own in self.metrics.own]

    def spec(self, task: str, method: str, settings: dict[str, object], seed: int) -> RunSpec:
        data, code = self.sources[task].fingerprint, task_and_method_hash(task, method)
        code += get_task(task).models.weights_hash(settings)
        return RunSpec(
            task=task,
            method=method,
            settings=settings,
            seed=seed,
            data=data,
            code=code,
            method_revision=method_revision(method, settings),
            task_revision=get_task(task).models.revision(settings),
            own_objective=own_objective(settings, self.metrics),
            reference=self.reference(task).key if reads_reference(method, settings) else "",
        )

    def _search(self, task: str, spaces: Spaces) -> SearchState:
        defaults = {m: self._default_params(task, m, axes) for m, axes in spaces.items()}
        selected, price = self.metrics.selected, self._max_id_loss()
        search = sized_search(self.study, task, spaces, defaults, self.tune_on, selected.name)
        untuned = [
            self.spec(task, m, self.settings(task, m, {}, self.tune_on), 0).id for m in spaces
        ]
        judged_by = {**self.metrics.identity(), **({} if price is None else {"max_id_loss": price})}
        give_key(search, self.study, untuned, judged_by, self.store, self.warnings.append)
        check_search(search, selected)
        for method, axes in spaces.items():
            check_encoder_axes(task, axes, self.settings(task, method, {}))
            for kept in axes["keep_best"].choices if "keep_best" in axes else ():
                if reads_reference(method, self.settings(task, method, {"keep_best": kept})):
                    self.reference(task)
        return search


def _source(task: str, study: Study, without_data: bool) -> Source:
    try:
        return find_source(
            task,
            study.preset,
            study.data,
            study.columns,
            study.tune_on == "ood_dev",
            study.settings,
        )
    except MissingDataError:
        if not without_data or study.data is not None:
            raise
        splits, streamed = dict.fromkeys(SPLITS, list), study.preset == "paper"
        return Source("", splits, "files that --data must name", classes=2, streamed=streamed)


def _paths_by_split(data: object) -> list[str]:
    """As `--data` takes them. Empty if any is not a path."""
    found = []
    for split, given in data.items() if isinstance(data, Mapping) else ():
        for path in given if isinstance(given, list | tuple) else [given]:
            if not isinstance(path, str | os.PathLike):
                return []
            shown = without_credentials(os.fspath(path))
            found.append(f"{split}={shown}" if split else shown)
    return found


def _is_protocol(
    task: str, method: str, settings: dict[str, object], tuned: dict[str, Value]
) -> bool:
    try:
        return settings == resolve_settings(task, method, "paper", tuned)
    except InputError:  # the task has no default for a setting that the user gave
        return False


def _names(names: Sequence[str], kind: str) -> list[str]:
    found = list(dict.fromkeys([names] if isinstance(names, str) else names))
    if not found:
        raise InputError(f"The study has no {kind}. Name one with --{kind}.")
    for name in found:
        (get_task if kind == "task" else get_method)(name)
    return found
