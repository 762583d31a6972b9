"""What a plan's runs would need, refuse or warn of, found once before any of them starts."""

import itertools
import math
from collections.abc import Mapping, Sequence

from mce.errors import InputError
from mce.methods import get_method
from mce.settings import Value
from mce.study.data import StoredData
from mce.study.encoding import Encoding
from mce.study.plan import Plan
from mce.study.state import Finalist
from mce.tasks import get_task

MOST_MIXTURES = 24


def check_models(plan: Plan, finalists: Sequence[Finalist]) -> list[str]:
    """Refuse now a pretrained model that no run could load. Returns the others' warnings."""
    warnings = []
    for finalist in finalists:
        if not has_stored_encoder(plan, finalist):
            models = get_task(finalist.task).models
            warnings += models.check(finalist.settings)
            models.check_data(finalist.settings, plan.sources[finalist.task])
    return list(dict.fromkeys(warnings))


def has_stored_encoder(plan: Plan, finalist: Finalist) -> bool:
    """Whether the store holds its frozen encoder, so that no hub need be asked."""
    data = plan.store.data(plan.sources[finalist.task].fingerprint) if plan.store else None
    if data is None or not finalist.settings.get("freeze") or data.ready() is None:
        return False
    features = data.features(get_task(finalist.task), finalist.settings)
    return features is not None and bool(features.stored_names())


def encodings(plan: Plan, task: str, data: StoredData) -> list[Encoding]:
    """The frozen features that this task's runs need. Its `data` must be prepared."""
    found = {}
    for finalist in finalists_to_check(plan):
        features = finalist.task == task and data.features(get_task(task), finalist.settings)
        if features:
            found[features.folder.path] = Encoding(data, task, finalist.settings)
    return list(found.values())


def finalists_to_check(plan: Plan) -> list[Finalist]:
    """The defaults, and the searched models: each listed value, and both ends of a range."""
    finalists = list(plan.defaults)
    for search in plan.state.searches:
        shaping = {*get_task(search.task).models.Config.model_fields, "micro_batch_size"}
        for method, axes in search.spaces.items():
            values = {
                name: axis.choices or [axis.tidy(axis.low), axis.tidy(axis.high)]
                for name, axis in axes.items()
                if name in shaping
            }
            finalists += [plan.finalist(search.task, method, point) for point in _mixtures(values)]
    return finalists


def check_batches(plan: Plan, workers: int) -> None:
    """Refuse now a batch that the trainer would refuse in every run."""
    for finalist in plan.defaults:
        classes, size = plan.sources[finalist.task].classes, finalist.training.batch_size
        if size < max(classes, workers):
            raise InputError(
                f"batch_size={size} is too small: a batch must hold all {classes} classes of "
                f"{finalist.task}, and an example for each worker."
            )
        groups = plan.sources[finalist.task].train_groups
        if finalist.infers_groups:
            groups = 2 * classes
        balanced = any(s.balance == "groups" for s in get_method(finalist.method).stages)
        if balanced and size < groups:
            raise InputError(
                f"{finalist.method} needs a batch_size of {groups}, one for each group."
            )


def cautions(plan: Plan) -> list[str]:
    """What the trainer would warn of in every run, where nobody sees it."""
    found = list(plan.warnings)
    for finalist in plan.defaults:
        method, classes = get_method(finalist.method), plan.sources[finalist.task].classes
        config = method.Config.pick(finalist.settings)
        found += method.cautions(config, classes, get_task(finalist.task).models.likelihood)
    return list(dict.fromkeys(found))


def _mixtures(values: Mapping[str, Sequence[Value]]) -> list[dict[str, Value]]:
    """Every combination of the values, or if those are too many, each value alone."""
    if math.prod(map(len, values.values())) > MOST_MIXTURES:
        return [{name: value} for name, each in values.items() for value in each]
    return [dict(zip(values, point, strict=True)) for point in itertools.product(*values.values())]
