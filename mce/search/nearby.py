"""The sampler of `mce auto`: each method's default, then its neighbours, one setting at a time.

With a handful of settings a method, random points would mostly be far worse than the default.
"""

import itertools
import math
from collections.abc import Iterator, Mapping

from mce.metrics.evaluation import evaluation_settings
from mce.settings import Value
from mce.space import Axis
from mce.store.state import SearchState, Suggestion


def nearby_points(search: SearchState, rounds: int | None = None) -> list[Suggestion]:
    """A round has a training of each method, scored at all values of its evaluation settings."""
    by_method = {
        method: list(itertools.islice(_trainings(axes, search.defaults[method]), rounds))
        for method, axes in search.spaces.items()
    }
    points = []
    for number in range(max(map(len, by_method.values()))):
        for method, trainings in by_method.items():
            for params in trainings[number : number + 1]:
                for scored in _scorings(search.spaces[method], params):
                    points.append(Suggestion(method=method, params=scored, origin="nearby"))
                    if scored == search.defaults[method]:
                        points[-1].origin = "default"
    return points


def _trainings(axes: Mapping[str, Axis], default: dict[str, Value]) -> Iterator[dict[str, Value]]:
    yield default
    steps = {
        name: iter([{**default, name: value} for value in _outwards(axis, default[name])])
        for name, axis in axes.items()
        if name not in evaluation_settings()
    }
    # The learning rate matters most, so it is moved both ways before any other setting.
    yield from itertools.islice(steps.get("lr", ()), 2)
    for ring in itertools.zip_longest(*steps.values()):
        yield from filter(None, ring)


def _scorings(axes: Mapping[str, Axis], params: dict[str, Value]) -> Iterator[dict[str, Value]]:
    yield params
    for name, axis in axes.items():
        if name in evaluation_settings():
            yield from ({**params, name: value} for value in axis.grid() if value != params[name])


def _outwards(axis: Axis, default: Value) -> list[Value]:
    """Its grid, the nearest first, and without a value that is next to the default."""
    grid = axis.grid()
    if axis.choices:
        return [value for value in grid if value != default]
    scale = math.log if axis.log else float
    places = [scale(float(str(value))) for value in grid]
    step = (places[-1] - places[0]) / max(1, len(places) - 1)
    if default in axis:
        centre, least = scale(float(str(default))), step / 2
    else:  # such as no weight decay, on a log scale
        centre, least = (places[0] + places[-1]) / 2, 0.0
    distances = [abs(place - centre) for place in places]
    order = sorted(range(len(grid)), key=lambda index: round(distances[index] / (step or 1), 1))
    return [grid[index] for index in order if distances[index] >= least and grid[index] != default]
