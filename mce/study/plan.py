"""From a declaration to a checked plan. Every mistake is found here, before any long work."""

import itertools
import math
import os
import re
import typing
from collections.abc import Mapping, Sequence
from typing import Any

from mce.errors import InputError, MissingDataError, unknown
from mce.methods import get_method
from mce.methods.mce import MCE, many_classes_advice
from mce.study.checks import MOST_TRIALS, check_audit, check_choices, check_data
from mce.study.declaration import BASELINE, PRESETS, SELECTIONS, Audit, SingleRun, Study
from mce.study.sampler import grid_points
from mce.study.space import Axis
from mce.study.spec import (
    RunSpec,
    digest,
    method_revision,
    resolve_settings,
    setting_fields,
    user_code,
)
from mce.study.state import Arm, SearchState, StudyState, TaskState
from mce.tasks import get_task
from mce.tasks.base import SPLITS, Source

MOST_MIXTURES = 24


class Plan:
    def __init__(self, study: Study, without_data: bool = False) -> None:
        """`without_data` lets a plan that is only shown do without files that were not given."""
        check_choices(study)
        self.study, self.budget = study, PRESETS[study.preset]
        self.tasks, self.methods = _names(study.tasks, "task"), _names(study.methods, "method")
        if isinstance(study, Audit):
            check_audit(self.tasks[0], self.methods[0])
        self.compared = self.methods
        if not isinstance(study, SingleRun):
            self.compared = list(dict.fromkeys([*self.methods, BASELINE]))
        self._check_names(study.settings, self.compared)
        self._check_names(study.space, self.methods)
        spaces = {task: {m: self._axes(task, m) for m in self.methods} for task in self.tasks}
        arms = [
            self.arm(task, method, self._defaults(task, method, spaces[task].get(method, {})))
            for task in self.tasks
            for method in self.compared
        ]
        self.sources: dict[str, Source] = {
            task: _source(task, study, without_data) for task in self.tasks
        }
        check_data(study, self.sources, self.compared)
        searches = [search for task in self.tasks for search in self._searches(task, spaces[task])]
        count = study.confirm_seeds or study.seeds or self.budget.confirm_seeds
        seeds = [study.seed] if isinstance(study, SingleRun) else list(range(count))
        # More seeds or trials continue a study, so their number is no part of its identity.
        identity = [self.spec(arm.task, arm.method, arm.settings, seeds[0]).id for arm in arms]
        name = re.sub(r"[^A-Za-z0-9_-]", "_", study.name)[:40]
        self.state = StudyState(
            id=f"{name}-{digest([identity, [search.key for search in searches]])[:8]}",
            name=study.name,
            kind=study.kind,
            preset=study.preset,
            data=os.fspath(study.data) if isinstance(study.data, str | os.PathLike) else None,
            data_given=study.data is not None,
            columns={flag: list(names) for flag, names in study.columns.items()},
            tune_on=study.tune_on,
            metric=SELECTIONS[study.select],
            seeds=seeds,
            tasks={
                task: TaskState(
                    data=source.fingerprint,
                    description=source.description,
                    tables=get_task(task).tables,
                    captions=get_task(task).captions,
                    group_names=list(source.group_names),
                    hard=source.hard,
                )
                for task, source in self.sources.items()
            },
            searches=searches,
            arms=arms,
        )

    def settings(self, task: str, method: str, params: Mapping[str, Any]) -> dict[str, Any]:
        overrides = {**_for_method(self.study.settings, method), **params}
        return resolve_settings(task, method, self.study.preset, overrides)

    def arm(self, task: str, method: str, params: dict[str, Any], rule: str = "default") -> Arm:
        settings, cls = self.settings(task, method, params), get_method(method)
        given = _for_method(self.study.settings, method).keys() | params.keys()
        tuned = {name: value for name, value in params.items() if name in cls.space}
        as_published = (
            self.study.preset == "paper"
            and rule != "id_dev"
            and _is_protocol(task, method, settings, tuned)
        )
        return Arm(
            task=task,
            method=method,
            rule=rule,
            starred=rule == "ood_dev" or (rule == "default" and cls.tuned_by_paper),
            needs_groups=cls.needs_groups,
            published=get_task(task).published(method, rule != "default") if as_published else {},
            params=params,
            changed={name: value for name, value in settings.items() if name in given},
            settings=settings,
        )

    def spec(self, task: str, method: str, settings: dict[str, Any], seed: int) -> RunSpec:
        data, code = self.sources[task].fingerprint, user_code(task, method)
        code += get_task(task).weights_hash(settings)
        return RunSpec(
            task=task,
            method=method,
            settings=settings,
            seed=seed,
            data=data,
            code=code,
            method_revision=method_revision(method),
            task_revision=get_task(task).revision(settings),
        )

    def check_models(self) -> None:
        """Refuse now a pretrained model that no run could load."""
        for arm in self.arms_to_check():
            get_task(arm.task).check(arm.settings)

    def arms_to_check(self) -> list[Arm]:
        """The defaults, and the searched models: each listed value, and both ends of a range."""
        arms = [arm for arm in self.state.arms if arm.rule == "default"]
        for search in self.state.searches:
            shaping = {*get_task(search.task).Config.model_fields, "micro_batch_size"}
            for method, axes in search.spaces.items():
                values = {
                    name: axis.choices or [axis.tidy(axis.low), axis.tidy(axis.high)]
                    for name, axis in axes.items()
                    if name in shaping
                }
                arms += [self.arm(search.task, method, point) for point in _mixtures(values)]
        return arms

    def check_batches(self, workers: int) -> None:
        """Refuse now a batch that the trainer would refuse in every run."""
        for arm in self.state.arms:
            classes, size = self.sources[arm.task].classes, arm.settings["batch_size"]
            if size < max(classes, workers):
                raise InputError(
                    f"batch_size={size} is too small: a batch must hold all {classes} classes of "
                    f"{arm.task}, and an example for each worker."
                )
            groups = self.sources[arm.task].train_groups
            if size < groups and any(s.balance == "groups" for s in get_method(arm.method).stages):
                raise InputError(
                    f"{arm.method} needs a batch_size of {groups}, one for each group."
                )

    def cautions(self) -> list[str]:
        """What the trainer would warn of in every run, where nobody sees it."""
        found = (
            many_classes_advice(a.settings["alpha"], self.sources[a.task].classes)
            for a in self.state.arms
            if issubclass(get_method(a.method), MCE) and get_task(a.task).likelihood == "softmax"
        )
        return list(dict.fromkeys(filter(None, found)))

    def _check_names(self, values: Mapping[str, Any], methods: Sequence[str]) -> None:
        """Each `KEY` or `METHOD.KEY` must mean something to a method of this study."""
        for key in values:
            method, _, name = key.rpartition(".")
            if method and method not in methods:
                raise unknown(f"method in {key!r}:", method, methods)
            among = [method] if method else methods
            known = {n for task in self.tasks for m in among for n in setting_fields(task, m)}
            if name not in known:
                raise unknown(f"setting for {' or '.join(among)}:", name, known)

    def _axes(self, task: str, method: str) -> dict[str, Axis]:
        study, fields = self.study, setting_fields(task, method)
        fixed = _for_method(study.settings, method)
        self.settings(task, method, {})  # a bad value is a clearer complaint than a clash
        texts = {k: v for k, v in _for_method(study.space, method).items() if k in fields}
        for name in texts.keys() & fixed.keys():
            raise InputError(
                f"{name} is searched, so --set cannot also fix it. "
                f"To choose its values, use --search {name}=LOW:HIGH or {name}=A,B."
            )
        if study.kind == "ablation" or not study.space:
            own = {k: v for k, v in get_method(method).space.items() if k not in fixed}
            texts = own | texts
        axes = {}
        for name, text in texts.items():
            kind = fields[name].annotation
            axis = Axis.parse(name, text, int in (kind, *typing.get_args(kind)))
            checked = [self.settings(task, method, {name: value})[name] for value in axis.choices]
            for end in () if checked else (axis.low, axis.high):
                self.settings(task, method, {name: end})
            axes[name] = axis.model_copy(update={"choices": list(dict.fromkeys(checked))})
        return axes

    def _defaults(self, task: str, method: str, axes: Mapping[str, Axis]) -> dict[str, Any]:
        settings = self.settings(task, method, {})
        return {name: settings[name] for name in axes}

    def _searches(self, task: str, spaces: dict[str, dict[str, Axis]]) -> list[SearchState]:
        study = self.study
        if study.kind == "sweep":
            if len(spaces) == 1 and not any(spaces.values()):
                raise InputError(
                    f"There is nothing to search for {self.methods[0]!r}. "
                    "Name a setting with --search KEY=LOW:HIGH, or use `mce ablate`."
                )
            return [self._search(task, spaces)]
        if study.trials or study.space:
            return [self._search(task, {method: axes}) for method, axes in spaces.items() if axes]
        return []

    def _search(self, task: str, spaces: dict[str, dict[str, Axis]]) -> SearchState:
        study = self.study
        search = SearchState(
            key="",
            task=task,
            spaces=spaces,
            defaults={method: self._defaults(task, method, spaces[method]) for method in spaces},
            sampler=study.sampler,
            lag=study.lag or self.budget.lag,
            tune_on=study.tune_on,
            budget=study.trials or self.budget.trials + 2 * (len(spaces) - 1),
            seeds=study.seeds or self.budget.search_seeds,
            adaptive=not study.all_seeds,
            metric=SELECTIONS[study.select],
        )
        if study.sampler == "grid":
            size = len(grid_points(search, MOST_TRIALS + 1))
            if size > MOST_TRIALS:
                raise InputError(f"The grid has over {MOST_TRIALS:,} points. Use --sampler tpe.")
            search.budget = min(size, study.trials or size)
        fixed = [self.spec(task, m, self.settings(task, m, {}), 0).id for m in spaces]
        shape = search.model_dump(include={"spaces", "sampler", "lag", "tune_on"})
        shape |= {} if search.metric == "accuracy" else {"metric": search.metric}
        search.key = digest([fixed, shape])
        return search


def _source(task: str, study: Study, without_data: bool) -> Source:
    data: Any = os.fspath(study.data) if isinstance(study.data, os.PathLike) else study.data
    try:
        return get_task(task).with_columns(study.columns).source(study.preset, data)
    except MissingDataError:
        if not without_data or study.data is not None:
            raise
        splits, streamed = dict.fromkeys(SPLITS, list), study.preset == "paper"
        return Source("", splits, "files that --data must name", classes=2, streamed=streamed)


def _is_protocol(task: str, method: str, settings: dict[str, Any], tuned: dict[str, Any]) -> bool:
    try:
        return settings == resolve_settings(task, method, "paper", tuned)
    except InputError:  # the task has no default for a setting that the user gave
        return False


def _mixtures(values: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Every combination of the values, or if those are too many, each value alone."""
    if math.prod(map(len, values.values())) > MOST_MIXTURES:
        return [{name: value} for name, each in values.items() for value in each]
    return [dict(zip(values, point, strict=True)) for point in itertools.product(*values.values())]


def _for_method(values: Mapping[str, Any], method: str) -> dict[str, Any]:
    """Plain keys, with those written `METHOD.KEY` on top."""
    own = {
        key.rpartition(".")[2]: v for key, v in values.items() if key.rpartition(".")[0] == method
    }
    return {key: value for key, value in values.items() if "." not in key} | own


def _names(names: Sequence[str], kind: str) -> list[str]:
    found = list(dict.fromkeys([names] if isinstance(names, str) else names))
    if not found:
        raise InputError(f"The study has no {kind}. Name one with --{kind}.")
    for name in found:
        (get_task if kind == "task" else get_method)(name)
    return found
