"""A search in the terms of W&B's sweep configuration, from which W&B lays out its panels."""

from mce.metrics.base import Objective
from mce.space import Axis
from mce.store.state import SearchState

METHODS = {"tpe": "bayes", "random": "random", "grid": "grid", "nearby": "grid"}


def sweep_config(name: str, search: SearchState, objective: Objective) -> dict[str, object]:
    """With a local controller, W&B suggests nothing itself."""
    parameters: dict[str, object] = {}
    if len(search.spaces) > 1:
        parameters["method"] = {"values": list(search.spaces)}
    for setting in dict.fromkeys(setting for axes in search.spaces.values() for setting in axes):
        parameters[setting] = _parameter(search, setting)
    return {
        "name": name,
        "description": f"Optuna ({search.sampler}) chooses. Each run is a mean over seeds.",
        "controller": {"type": "local"},
        "method": METHODS.get(search.sampler, "bayes"),
        "metric": {
            "name": f"{objective.split}/{objective.metric.name}",
            "goal": objective.metric.goal,
        },
        "parameters": parameters,
    }


def _parameter(search: SearchState, setting: str) -> dict[str, object]:
    """W&B has one range for a name, so it covers those of all methods that search the setting."""
    methods = [method for method, axes in search.spaces.items() if setting in axes]
    axes = [search.spaces[method][setting] for method in methods]
    if METHODS.get(search.sampler, "bayes") != "grid" and not any(axis.choices for axis in axes):
        return _range(axes)
    values = [value for axis in axes for value in axis.grid()]
    values += [search.defaults[method][setting] for method in methods]  # a search begins with them
    return {"values": list(dict.fromkeys(values))}


def _range(axes: list[Axis]) -> dict[str, object]:
    low, high = min(axis.low for axis in axes), max(axis.high for axis in axes)
    log = all(axis.log for axis in axes)
    if not all(axis.integer for axis in axes):
        return {"distribution": "log_uniform_values" if log else "uniform", "min": low, "max": high}
    distribution = "q_log_uniform_values" if log else "int_uniform"
    return {"distribution": distribution, "min": int(low), "max": int(high)}
