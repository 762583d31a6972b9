"""What `mce auto` tries. It depends on the kind of models and labels, and never on a name."""

import dataclasses
from collections.abc import Mapping

from mce.methods import get_method
from mce.metrics.evaluation import evaluation_settings
from mce.metrics.inferred import INFERRED
from mce.study.declaration import REMEDIES, Study
from mce.study.tuning import shared_space
from mce.tasks.source import Source

ON_FEATURES, ON_WHOLE_MODELS = ("product", "no-ci"), ("mce", "lff")
WITH_GROUPS = ("group-dro", "dfr")
DIAL = (0.25, 0.5, 0.75)
FACTOR = 10


def suited_to(study: Study, source: Source, frozen: bool) -> Study:
    """With the methods and the metric that the user has left open.

    Under `--tune-on inferred`, any groups are only reported.
    """
    has_groups = bool(source.overview and source.overview.groups) and study.tune_on != INFERRED
    methods = study.methods
    if methods == REMEDIES:
        methods = ON_FEATURES if frozen else ON_WHOLE_MODELS
        if has_groups and source.train_groups:
            methods = (*methods, *WITH_GROUPS)
    select = study.select or ("worst-group" if has_groups else "accuracy")
    return dataclasses.replace(study, methods=methods, select=select)


def auto_space(
    method: str, untuned: Mapping[str, object], likelihood: str
) -> dict[str, str | tuple[float, ...]]:
    """The method's own settings, those of training, and the dial. The first are tried first."""
    cls = get_method(method)
    space: dict[str, str | tuple[float, ...]] = dict(cls.space)
    for name in cls.also_scaled:
        value = float(str(untuned[name]))
        space[name] = f"log:{value / FACTOR:g}:{value * FACTOR:g}"
    space |= shared_space(untuned)
    if untuned.get("freeze") is True:  # heads reach the same optimum at any rate
        del space["lr"]
    has_dial = evaluation_settings()["low_weight"].suits(cls) and likelihood == "softmax"
    return space | {"low_weight": DIAL} if has_dial else space
