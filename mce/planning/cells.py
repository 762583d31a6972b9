"""Makes an ablation's cells: candidates that differ only in what the study names."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from mce.errors import InputError
from mce.methods import get_method
from mce.options import PRESETS, Study
from mce.planning.configs import Configs
from mce.planning.datasets import data_settings, read_datasets
from mce.planning.overrides import check_names, fixed_settings
from mce.settings import Value
from mce.spec import setting_fields
from mce.store.state import Candidate

MOST_RUNS = 20_000
# Other models need other budgets.
CHOOSE_THE_MODEL = {"model", "freeze", "from_head"}


class Cell(NamedTuple):
    """Has its place in the design as `levels`, and what that changes: the method or any setting."""

    levels: Mapping[str, str]
    changes: Mapping[str, Value]


def factorial_cells(
    study: Study, cells: Sequence[Cell], share_budget: bool
) -> tuple[Configs, list[Candidate]]:
    """Make each cell a candidate on each data set. Without a `method`, a cell has the study's."""
    methods = [str(cell.changes.get("method", study.methods[0])) for cell in cells]
    of_data, changed = {*data_settings(study), "split_seed"}, {k for c in cells for k in c.changes}
    for method in methods:
        get_method(method)
    check_names(changed - of_data - {"method"}, study.tasks, methods)
    check_size(study, len(cells))
    variations = [{k: v for k, v in cell.changes.items() if k in of_data} for cell in cells]
    distinct = list({repr(levels): levels for levels in variations}.values())
    configs = Configs.of(study, read_datasets(study, methods, distinct), infers=False)
    candidates = []
    for family in dict.fromkeys(dataset.family for dataset in configs.datasets.values()):
        names = {repr(d.levels): name for name, d in configs.datasets.items() if d.family == family}
        points = []
        for cell, method, levels in zip(cells, methods, variations, strict=True):
            name = names[repr(levels)]
            fields = setting_fields(configs.datasets[name].task, method)
            settings = configs.settings(name, method, _among(cell.changes, fields))
            points.append((name, method, _among(settings, fields.keys() & cell.changes.keys())))
        budget = (
            _shared_budget(configs, points)
            if share_budget and not changed & CHOOSE_THE_MODEL
            else {}
        )
        for cell, (name, method, params) in zip(cells, points, strict=True):
            fixed = fixed_settings(study, configs.datasets[name].task, method)
            shared = _among(budget, budget.keys() - fixed.keys())
            candidate = configs.candidate(name, method, shared | params)
            named = {"params": _among(candidate.params, params), "levels": dict(cell.levels)}
            candidates.append(candidate.model_copy(update=named))
    check_size(study, len(candidates) // len(study.tasks))
    return configs, candidates


def check_size(study: Study, cells: int) -> None:
    seeds = (
        study.confirm_seeds
        or study.seeds
        or PRESETS.get(study.preset, PRESETS["quick"]).confirm_seeds
    )
    if (runs := cells * seeds * len(study.tasks)) > MOST_RUNS:
        raise InputError(
            f"{cells:,} cells make {runs:,} runs, and the limit is {MOST_RUNS:,}. Vary fewer "
            "levels, or search them with `mce sweep`."
        )


def _shared_budget(
    configs: Configs, points: Sequence[tuple[str, str, dict[str, Value]]]
) -> dict[str, Value]:
    """Where budgets differ, give every cell the largest batch and the most steps."""
    budgets = []
    for name, method, params in points:
        unbudgeted = _among(params, params.keys() - {"batch_size", "max_steps"})
        cls, cell = get_method(method), configs.candidate(name, method, unbudgeted)
        if other := cls.same_as(cls.Config.pick(cell.settings)):
            fields = setting_fields(configs.datasets[name].task, other)
            cell = configs.candidate(name, other, _among(unbudgeted, fields))
        training, examples = cell.training, configs.datasets[name].size.examples
        if examples:
            training = training.for_examples(max(1, round(examples * training.train_fraction)))
        budgets.append((training.max_steps, training.check_every, training.batch_size))
    if len(set(budgets)) == 1:
        return {}
    (steps, checks, _), batch = max(budgets), max(budget[2] for budget in budgets)
    shared: dict[str, Value] = {"batch_size": batch, "max_steps": steps, "check_every": checks}
    by_epochs = "epochs" in configs.study.names_of_settings()
    return shared if by_epochs else shared | {"epochs": None}


def _among(values: Mapping[str, Any], names: Collection[str]) -> dict[str, Value]:
    return {name: value for name, value in values.items() if name in names}
