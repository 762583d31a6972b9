"""Declares a search: its budget, its pruner, where its winners are picked, and its key."""

import functools
from collections.abc import Sequence

from mce.errors import InputError
from mce.methods import get_method
from mce.metrics.inferred import INFERRED
from mce.options import PRESETS
from mce.planning.checks import MOST_TRIALS, check_encoder_axes, check_search
from mce.planning.configs import Configs
from mce.planning.spaces import Spaces
from mce.search.custom_sampler import sampler_name
from mce.search.nearby import nearby_points
from mce.search.sampler import grid_points
from mce.search.search import pruner_named
from mce.spec import digest
from mce.store.state import SearchState
from mce.tasks.base import DEV_SPLITS


def make_search(
    configs: Configs,
    dataset: str,
    spaces: Spaces,
    sampler: str | None = None,
    contests: Sequence[Sequence[str]] | None = None,
    pruner: str | None = None,
) -> SearchState:
    """Search these methods together. Each of the `contests` is some methods, and has one winner.

    `sampler` and `pruner` take the place of those that the study's options name.
    """
    study, preset, tune_on = configs.study, PRESETS[configs.study.preset], configs.tune_on
    usual = MOST_TRIALS if study.minutes else preset.trials + 2 * (len(spaces) - 1)
    search = SearchState(
        key="",
        dataset=dataset,
        spaces=spaces,
        defaults={m: configs.untuned(dataset, m, axes) for m, axes in spaces.items()},
        sampler=sampler or sampler_name(study.sampler),
        pruner=pruner or ("all_seeds" if study.all_seeds else "racing"),
        lag=study.lag or preset.lag,
        tune_on=tune_on,
        splits=[tune_on],
        contests=[list(methods) for methods in contests or [list(spaces)]],
        budget=study.trials or usual,
        seeds=1 if all(get_method(m).exact for m in spaces) else study.seeds or preset.search_seeds,
        minutes=study.minutes,
    )
    shape = search.model_dump(include={"spaces", "sampler", "lag", "tune_on"})
    # Halving trains to the end only what is good on the split that it is tuned on.
    if study.halving is True and not search.trains_once:
        search.pruner, shape["halving"] = "halving", True
    elif contests is None:
        search.splits = _dev_splits(configs, dataset)
    if search.sampler == "grid":
        effective = functools.partial(configs.effective, dataset)
        size = len(grid_points(search, MOST_TRIALS + 1, effective))
        if size > MOST_TRIALS:
            raise InputError(f"The grid has over {MOST_TRIALS:,} points. Use --sampler tpe.")
        search.budget = min(size, study.trials or size)
    if search.sampler == "nearby":
        for method, start in search.defaults.items():
            wanted = get_method(method).auto_start.items()
            start |= {k: v for k, v in wanted if v in spaces[method].get(k, ())}
        search.budget = len(nearby_points(search, study.trials or preset.auto_trials))

    search.pruning = pruner_named(search.pruner).description
    check_search(search, configs.metrics.selected)
    untuned = []
    for method, axes in spaces.items():
        settings = configs.settings(dataset, method, {}, tune_on)
        check_encoder_axes(configs.datasets[dataset].task, axes, settings)
        untuned.append(configs.spec(dataset, method, settings, 0).id)
    shape |= configs.metrics.identity()
    if study.max_id_loss is not None:
        shape["max_id_loss"] = study.max_id_loss
    search.key = digest([untuned, shape])
    return search


def _dev_splits(configs: Configs, dataset: str) -> list[str]:
    """List the splits on each of which a winner is picked, so that they can be compared."""
    source = configs.datasets[dataset].source
    has_hard = source.hard and configs.tune_on != INFERRED
    is_whole = source.overview is None or has_hard
    splits = [split for split in DEV_SPLITS if is_whole or split in source.splits]
    return [INFERRED, *splits] if configs.tune_on == INFERRED else splits
