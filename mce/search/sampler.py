"""Suggests configs with Optuna, as a function of the trial number and the results it may see."""

import itertools
from collections.abc import Callable

import optuna
from optuna.trial import FrozenTrial, TrialState

from mce.search.nearby import nearby_points
from mce.settings import Value
from mce.store.state import SearchState, Suggestion, Trial

# Leaves out those of a method's parameters that have no effect.
Effective = Callable[[str, dict[str, Value]], dict[str, Value]]
ATTEMPTS = 30
# The places on a six-point grid that a search of one range tries first. The ends come late.
SPREAD = (1, 4, 2, 5, 0, 3)


def default_points(search: SearchState, effective: Effective) -> list[Suggestion]:
    return [
        Suggestion(method=method, params=effective(method, params), origin="default")
        for method, params in search.defaults.items()
    ]


def grid_points(search: SearchState, most: int, effective: Effective) -> list[Suggestion]:
    """List the defaults, and then the rest of the grid. Points that train alike count once."""
    points = {_key(point): point for point in default_points(search, effective)}
    for method, axes in search.spaces.items():
        for values in itertools.product(*(axis.grid() for axis in axes.values())):
            if len(points) >= most:
                break
            params = effective(method, dict(zip(axes, values, strict=True)))
            point = Suggestion(method=method, params=params, origin="grid")
            points.setdefault(_key(point), point)
    return list(points.values())[:most]


def _key(point: Suggestion) -> tuple[object, ...]:
    return point.method, *point.params.items()


def spread_points(search: SearchState, effective: Effective) -> list[Suggestion]:
    """List the defaults and, if one range alone is searched, points spread evenly over it."""
    points = default_points(search, effective)
    axes = [(method, *axis) for method, own in search.spaces.items() for axis in own.items()]
    if len(search.spaces) == len(axes) == 1 and not axes[0][2].choices:
        ((method, name, axis),) = axes
        grid = axis.model_copy(update={"points": len(SPREAD)}).grid()
        for value in (grid[place] for place in SPREAD if place < len(grid)):
            if value != search.defaults[method][name] and effective(method, {name: value}):
                points.append(Suggestion(method=method, params={name: value}, origin="grid"))
    return points


def as_optuna(search: SearchState, trial: Trial, mean: float | None, seeds: int) -> FrozenTrial:
    """A trial in Optuna's terms, without any default that lies outside its range.

    One that stopped or failed is pruned. TPE ranks those below all complete ones, and those with no
    mean last.
    """
    params: dict[str, Value] = {}
    distributions: dict[str, optuna.distributions.BaseDistribution] = {}
    if len(search.spaces) > 1:
        params["method"] = trial.method
        distributions["method"] = optuna.distributions.CategoricalDistribution(list(search.spaces))
    for name, axis in search.spaces[trial.method].items():
        if name in trial.params and trial.params[name] in axis:
            params[_name(search, trial.method, name)] = trial.params[name]
            distributions[_name(search, trial.method, name)] = axis.distribution()
    if trial.state == "complete" and mean is not None:
        return optuna.trial.create_trial(params=params, distributions=distributions, value=mean)
    return optuna.trial.create_trial(
        params=params,
        distributions=distributions,
        state=TrialState.PRUNED,
        intermediate_values={} if mean is None else {seeds: mean},
    )


def _name(search: SearchState, method: str, setting: str) -> str:
    """In a joint search each method has its own parameters, since their best values differ."""
    return f"{method}.{setting}" if len(search.spaces) > 1 else setting


class Sampler:
    keeps_state = False

    def __init__(self, search: SearchState, effective: Effective, seed: int = 0) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.search, self.effective, self.seed = search, effective, seed
        self.study = optuna.create_study(direction="maximize")
        self.given = default_points(search, effective)
        if search.sampler == "grid":
            self.given = grid_points(search, search.budget, effective)
        elif search.sampler == "tpe":
            self.given = spread_points(search, effective)
        elif search.sampler == "nearby":
            self.given = nearby_points(search)
        # Optuna waits for ten results before it models them. That is more than a quick sweep has.
        self.startup = len(search.spaces) + 1 + max(map(len, search.spaces.values()))

    def uses_results(self, number: int) -> bool:
        visible = number - self.search.lag + 1
        return (
            self.search.sampler == "tpe" and number >= len(self.given) and visible >= self.startup
        )

    def tell(self, trial: Trial, value: float | None, seeds: int) -> None:
        """`value` is the trial's mean, signed so that more is better."""
        self.study.add_trial(as_optuna(self.search, trial, value, seeds))

    def ask(self, number: int) -> Suggestion | None:
        """Suggest a config that has not been tried, or None if none can be found."""
        if number < len(self.given):
            return self.given[number]
        for attempt in range(ATTEMPTS):
            seed = ((self.seed * 100_003 + number) * ATTEMPTS + attempt) % 2**32
            modelled = self.uses_results(number) and attempt < 5
            self.study.sampler = (
                optuna.samplers.TPESampler(n_startup_trials=1, seed=seed)
                if modelled
                else optuna.samplers.RandomSampler(seed)
            )
            asked = self.study.ask()
            method, params = self._draw(asked)
            self.study.tell(asked, state=TrialState.FAIL)  # it is ignored; `tell` adds the result
            if self._is_new(method, params):
                return Suggestion(
                    method=method, params=params, origin="tpe" if modelled else "random"
                )
        return None

    def _is_new(self, method: str, params: dict[str, Value]) -> bool:
        return all((trial.method, trial.params) != (method, params) for trial in self.search.trials)

    def _draw(self, trial: optuna.Trial) -> tuple[str, dict[str, Value]]:
        methods = list(self.search.spaces)
        method = trial.suggest_categorical("method", methods) if methods[1:] else methods[0]
        params: dict[str, Value] = {}
        for setting, axis in self.search.spaces[method].items():
            name = _name(self.search, method, setting)
            if axis.choices:
                params[setting] = trial.suggest_categorical(name, axis.choices)
            elif axis.integer:
                params[setting] = trial.suggest_int(
                    name, int(axis.low), int(axis.high), log=axis.log
                )
            else:
                drawn = trial.suggest_float(name, axis.low, axis.high, log=axis.log)
                params[setting] = axis.tidy(drawn)
        return method, self.effective(method, params)
