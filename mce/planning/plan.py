"""Defines the plan: all that a study will build, search, test and show."""

import itertools
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from mce.artifacts.base import Artifact
from mce.artifacts.bias_model import BiasModelArtifact
from mce.artifacts.cross_fitting import ReferenceArtifact
from mce.artifacts.data import DataArtifact
from mce.artifacts.features import FeaturesArtifact
from mce.artifacts.groups import GroupsArtifact
from mce.artifacts.run import RunArtifact
from mce.artifacts.sanity_check import SanityCheck
from mce.artifacts.trees import TreesArtifact
from mce.methods import get_method
from mce.metrics.evaluation import Evaluation
from mce.metrics.inferred import INFERRED
from mce.options import PRESETS
from mce.planning.checks import check_softmax
from mce.planning.configs import Configs
from mce.settings import Value
from mce.spec import RunSpec, digest, twins_of
from mce.storage import without_credentials
from mce.store.scorer import scoring_version
from mce.store.state import Candidate, DatasetState, MethodNotes, SearchState, StudyState
from mce.tasks import get_task

MOST_MIXTURES = 24


@dataclass(frozen=True)
class Plan:
    """Is made from the options and the data alone. The scheduler works on a copy of `state`.

    `examples` are configs that stand for all that may be trained: the candidates, each searched
    method, and each searched model. `artifacts` are what the report needs, and `run_needs` what
    every run on each data set does.
    """

    configs: Configs
    state: StudyState
    examples: Sequence[Candidate]
    artifacts: Sequence[Artifact]
    run_needs: Mapping[str, tuple[Artifact, ...]]

    def run(self, dataset: str, spec: RunSpec, tested: bool) -> RunArtifact:
        needs, twins = self.run_needs[dataset], twins_of(spec)
        if twins is not None:
            needs = (*needs, GroupsArtifact(twins, needs=needs))
        return RunArtifact(spec.evaluated(Evaluation()), tested, needs=needs)


def make_plan(
    configs: Configs,
    candidates: Sequence[Candidate],
    sections: Sequence[str],
    searches: Sequence[SearchState] = (),
    *,
    seeds: Sequence[int] | None = None,
    selector: str | None = None,
    tuned_baseline: bool = False,
    calibrated: bool = False,
    factors: Mapping[str, list[str]] = {},
    artifacts: Iterable[Artifact] = (),
) -> Plan:
    """Plan to test the `candidates` and the searches' winners, and to show these `sections`.

    With `tuned_baseline`, gains are over plain training as the study tunes it. `artifacts` are
    built besides those that the runs need.
    """
    study = configs.study
    count = study.confirm_seeds or study.seeds or PRESETS[study.preset].confirm_seeds
    examples = [*candidates, *(c for search in searches for c in _examples(configs, search))]
    is_exact = all(example.exact for example in examples)
    seeds = seeds or range(1 if is_exact else count)
    specs = [configs.spec(c.dataset, c.method, c.settings, seeds[0]) for c in examples]
    # More seeds or trials continue a study, so their number is no part of its identity.
    identity = [[spec.id for spec in specs[: len(candidates)]], [s.key for s in searches]]
    if not examples:
        identity = [[dataset.source.fingerprint for dataset in configs.datasets.values()]]
    chooses = bool(searches) or len(candidates) > len(configs.datasets)
    weighs = chooses and (
        study.max_id_loss is not None or configs.tune_on == INFERRED or "shortcut" in study.columns
    )

    datasets, run_needs, artifacts = {}, {}, list(artifacts)
    for name, dataset in configs.datasets.items():
        if study.average_seeds:
            check_softmax(dataset.task, "--average-seeds")
        own = [spec for spec, c in zip(specs, examples, strict=True) if c.dataset == name]
        judged = configs.tune_on == INFERRED or dataset.source.shortcuts
        references = [configs.reference(name)] if judged else []
        references += filter(None, (configs.reference_for(name, s.method, s.settings) for s in own))
        datasets[name] = _describe(configs, name, own, references[0] if references else None)
        data = DataArtifact(dataset.task, dataset.source)
        stored: list[Artifact] = [data, *FeaturesArtifact.of([*own, *references], data)]
        if dataset.source.derives and own and (dataset.source.hard or not is_exact):
            stored.append(
                BiasModelArtifact(dataset.task, dataset.source.fingerprint, needs=(data,))
            )
        distinct = {reference.key: reference for reference in references}.values()
        stored += [ReferenceArtifact(reference, needs=tuple(stored)) for reference in distinct]
        check = SanityCheck(own, dataset.source, needs=tuple(a for a in stored if a.on_driver))
        run_needs[name] = (check, *stored)
        has_trees = not own or any(spec.method == "trees" for spec in own)
        artifacts += [*stored, *([] if has_trees else TreesArtifact.of(data))]

    state = StudyState(
        id=f"{re.sub(r'[^A-Za-z0-9_-]', '_', study.name)[:40]}-{digest(identity)[:8]}",
        name=study.name,
        preset=study.preset,
        data=os.fspath(study.data) if isinstance(study.data, str | os.PathLike) else None,
        data_by_split=_paths_by_split(study.data),
        data_given=study.data is not None,
        tune_on=configs.tune_on,
        metric=configs.metrics.selected.name,
        own_metrics=configs.metrics.stored(),
        selector=selector or ("trade_off" if weighs else "best"),
        max_id_loss=study.max_id_loss if chooses else None,
        shift_weight=_shift_weight(configs),
        positive=None if study.positive is None else str(study.positive),
        calibrated=calibrated,
        tuned_baseline=tuned_baseline,
        average_seeds=study.average_seeds,
        sections=list(sections),
        factors=dict(factors),
        seeds=list(seeds),
        datasets=datasets,
        searches=list(searches),
        candidates=list(candidates),
        method_notes=MethodNotes.of(dict.fromkeys(c.method for c in examples)),
        warnings=_warnings(configs, examples),
    )
    return Plan(configs, state, examples, artifacts, run_needs)


def _shift_weight(configs: Configs) -> float:
    """Weigh the shifted score against the in-domain one, by how likely the cue is to fail.

    Clusters can hardly learn the task, a weak model may, and a table's often holds the real signal.
    """
    study, datasets = configs.study, configs.datasets.values()
    is_named = any(dataset.source.shortcuts for dataset in datasets)
    if configs.tune_on != INFERRED or is_named or study.max_id_loss is not None:
        return 1.0
    view = str(configs.reference(next(iter(configs.datasets))).settings.get("view"))
    is_default_for_a_table = "table" in study.tasks and study.tune_on is None
    return 0.0 if is_default_for_a_table else 0.75 if view == "clusters" else 0.5


def _examples(configs: Configs, search: SearchState) -> list[Candidate]:
    """Cover the searched settings that shape a run's needs: each choice, and a range's ends."""
    task = get_task(configs.datasets[search.dataset].task)
    shaping = {*task.models.Config.model_fields, "micro_batch_size", "keep_best", "bias"}
    examples = []
    for method, axes in search.spaces.items():
        values = {
            name: axis.choices or [axis.tidy(axis.low), axis.tidy(axis.high)]
            for name, axis in axes.items()
            if name in shaping
        }
        examples += [configs.candidate(search.dataset, method, p) for p in _mixtures(values)]
    return examples


def _mixtures(values: Mapping[str, Sequence[Value]]) -> list[dict[str, Value]]:
    """List every combination of the values, or if those are too many, each value alone."""
    if math.prod(map(len, values.values())) > MOST_MIXTURES:
        return [{name: value} for name in values for value in values[name]]
    return [dict(zip(values, point, strict=True)) for point in itertools.product(*values.values())]


def _describe(
    configs: Configs, name: str, specs: Sequence[RunSpec], reference: RunSpec | None
) -> DatasetState:
    dataset = configs.datasets[name]
    source, parts = dataset.source, get_task(dataset.task)
    models = [parts.models.describe(spec.settings, source) for spec in specs if source.overview]
    return DatasetState(
        task=dataset.task,
        family=dataset.family,
        holdout=dataset.holdout,
        levels=dict(dataset.levels),
        columns={flag: [*map(without_credentials, v)] for flag, v in dataset.columns.items()},
        data=source.fingerprint,
        description=source.description,
        tables=parts.protocol.tables,
        captions=parts.data.captions,
        group_names=list(source.group_names),
        hard=source.hard,
        scoring=scoring_version(dataset.task),
        overview=source.overview,
        models=list(dict.fromkeys(models)),
        shortcuts=list(source.shortcuts),
        reference=reference.key if reference else "",
    )


def _warnings(configs: Configs, examples: Sequence[Candidate]) -> list[str]:
    """List what the trainer would warn of in every run, where nobody sees it."""
    warnings = []
    for example in examples:
        method, dataset = get_method(example.method), configs.datasets[example.dataset]
        config, likelihood = (
            method.Config.pick(example.settings),
            get_task(dataset.task).models.likelihood,
        )
        warnings += method.cautions(config, dataset.source.classes, likelihood)
    return list(dict.fromkeys(warnings))


def _paths_by_split(data: object) -> list[str]:
    """Write the data as `--data` takes it, or return nothing if any part is not a path."""
    items = []
    for split, given in data.items() if isinstance(data, Mapping) else ():
        for path in given if isinstance(given, list | tuple) else [given]:
            if not isinstance(path, str | os.PathLike):
                return []
            shown = without_credentials(os.fspath(path))
            items.append(f"{split}={shown}" if split else shown)
    return items
