"""The searches that a study declares: their budgets, their keys, and whether they halve."""

from collections.abc import Callable

from mce.errors import InputError
from mce.methods import get_method
from mce.settings import Value
from mce.study.checks import MOST_TRIALS
from mce.study.declaration import PRESETS, Study
from mce.study.nearby import nearby_points
from mce.study.own_sampler import sampler_name
from mce.study.sampler import grid_points
from mce.study.space import Axis
from mce.study.spec import digest
from mce.study.state import SearchState
from mce.study.store import Store

# By method, the searched settings.
Spaces = dict[str, dict[str, Axis]]


def searched_together(study: Study, spaces: Spaces) -> list[Spaces]:
    """For one task. A sweep searches its methods jointly, and an ablation each alone."""
    if study.kind == "sweep" and len(spaces) == 1 and not any(spaces.values()):
        raise InputError(
            f"There is nothing to search for {next(iter(spaces))!r}. "
            "Name a setting with --search KEY=LOW:HIGH, or use `mce ablate`."
        )
    if study.kind in ("auto", "sweep"):
        return [spaces]
    if study.trials or study.space:
        return [{method: axes} for method, axes in spaces.items() if axes]
    return []


def sized_search(
    study: Study,
    task: str,
    spaces: Spaces,
    defaults: dict[str, dict[str, Value]],
    tune_on: str,
    metric: str,
) -> SearchState:
    """It has no key yet."""
    preset = PRESETS[study.preset]
    usual = MOST_TRIALS if study.minutes else preset.trials + 2 * (len(spaces) - 1)
    search = SearchState(
        key="",
        task=task,
        spaces=spaces,
        defaults=defaults,
        sampler=sampler_name(study.sampler),
        lag=study.lag or preset.lag,
        tune_on=tune_on,
        budget=study.trials or usual,
        seeds=study.seeds or preset.search_seeds,
        adaptive=not study.all_seeds,
        metric=metric,
        minutes=study.minutes,
    )
    if search.sampler == "grid":
        size = len(grid_points(search, MOST_TRIALS + 1))
        if size > MOST_TRIALS:
            raise InputError(f"The grid has over {MOST_TRIALS:,} points. Use --sampler tpe.")
        search.budget = min(size, study.trials or size)
    if search.sampler == "nearby":
        for method, start in search.defaults.items():
            start |= {k: v for k, v in get_method(method).auto_start.items() if k in start}
        search.budget = len(nearby_points(search, study.trials or preset.auto_trials))
    return search


def give_key(
    search: SearchState,
    study: Study,
    untuned: list[str],
    judged_by: dict[str, object],
    store: Store | None,
    warn: Callable[[str], None],
) -> None:
    """`untuned` are the ids of its methods' default runs. This also settles whether it halves."""
    shape = search.model_dump(include={"spaces", "sampler", "lag", "tune_on"}) | judged_by
    whole, halved = digest([untuned, shape]), digest([untuned, shape | {"halving": True}])
    is_free = search.sampler != "grid" and not study.all_seeds and "max_id_loss" not in judged_by
    asked = study.halving is True or (study.halving == study.preset and is_free)
    search.halving = asked and not search.trains_once
    if search.halving and study.halving is not True and store is not None:
        begun = [key for key in (whole, halved) if store.search_folder(key).exists("0.json")]
        if begun == [whole]:
            search.halving = False
            warn(
                f"{store.out} has this search with every setting trained to its end, so it goes "
                "on like that. For a new search that stops poor settings early, give --halving."
            )
    search.key = halved if search.halving else whole
