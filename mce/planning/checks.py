"""Refuses requests that no run could carry out."""

import math
from collections.abc import Mapping, Sequence

from mce.data.splits import FOLDS
from mce.errors import InputError, unknown
from mce.methods import get_method
from mce.metrics.base import Metric
from mce.metrics.evaluation import evaluation_settings
from mce.metrics.inferred import INFERRED, SUITED_METRICS
from mce.metrics.standard import nll
from mce.options import PRESETS, SAMPLERS, Study
from mce.plugins import is_import_path
from mce.search.custom_sampler import sampler_name
from mce.space import Axis
from mce.store.state import Candidate, SearchState
from mce.tasks import ENCODER_TASKS, get_task
from mce.tasks.base import DEV_SPLITS, Source

MOST_SEEDS, MOST_TRIALS = 1_000, 10_000


def check_options(study: Study, methods: Sequence[str]) -> None:
    for flag, names, find in (("task", study.tasks, get_task), ("method", methods, get_method)):
        if not names:
            raise InputError(f"The study has no {flag}. Name one with --{flag}.")
        for name in names:
            find(name)
    sampler = sampler_name(study.sampler)
    for kind, value, choices in (
        ("preset", study.preset, PRESETS),
        ("sampler", sampler, [sampler] if is_import_path(sampler) else SAMPLERS),
        ("dev split to tune on:", study.tune_on or "ood_dev", (*DEV_SPLITS, INFERRED)),
    ):
        if value not in choices:
            raise unknown(kind, value, choices)
    for flag, number, most in (
        ("--trials", study.trials, MOST_TRIALS),
        ("--lag", study.lag, MOST_TRIALS),
        ("--seeds", study.seeds, MOST_SEEDS),
        ("--confirm-seeds", study.confirm_seeds, MOST_SEEDS),
    ):
        if number is not None and not 1 <= number <= most:
            raise InputError(f"{flag} must be from 1 to {most:,}, not {number}.")
    if study.minutes is not None and not 0 < study.minutes < math.inf:
        raise InputError(f"--minutes must be above zero, not {study.minutes:g}.")
    if study.halving is True and study.all_seeds:
        raise InputError("--halving stops configs early, which --all-seeds never does.")
    if study.max_id_loss is not None and not 0 <= study.max_id_loss <= 100:
        raise InputError(
            f"--max-id-loss is in points, from 0 to 100 (no limit), not {study.max_id_loss:g}."
        )
    if (len(study.tasks) > 1 or study.leave_one_out) and study.average_seeds:
        raise InputError("This saves one model, so it takes one task. Run it once for each.")


def check_method(candidate: Candidate, task: str, source: Source) -> None:
    method, size = candidate.method, candidate.training.batch_size
    if candidate.exact and not (task == "table" or candidate.settings.get("freeze") is True):
        raise InputError(
            f"{method} fits a table or frozen features. Give --task table, or for images and text "
            "--set freeze=true."
        )
    if candidate.exact and task == "table" and candidate.settings["model"] != "mlp":
        raise InputError(f"{method} is its own model. Leave out the setting model.")
    if candidate.settings.get("use_reference") and not source.shortcuts:
        raise InputError("use_reference needs a named shortcut. Give --shortcut.")
    if candidate.settings.get("use_reference") and candidate.settings.get("low_weight"):
        raise InputError("low_weight would need the shortcut's value to predict. Leave it out.")
    if size < source.classes and not candidate.exact:
        raise InputError(
            f"batch_size={size} is too small: a batch must hold all {source.classes} classes of "
            f"{task}."
        )
    groups = 2 * source.classes if candidate.infers_groups else source.train_groups
    if size < groups and any(stage.balance == "groups" for stage in get_method(method).stages):
        raise InputError(f"{method} needs a batch_size of {groups}, one for each group.")
    if not source.fingerprint:  # a plan that is only shown, without its data
        return
    if candidate.needs_groups and not source.train_groups:
        raise InputError(
            f"{method} needs each training example's group, and {task} has none. "
            "Leave it out, or for your own data name a column with --group. "
            "The built-in methods also take --set infer_groups=true."
        )
    if get_task(task).models.likelihood != "softmax":
        if get_method(method).softmax_only:
            raise InputError(f"{method} needs one label an example. Leave it out of {task}.")
        if candidate.infers_groups:
            raise InputError(
                f"Inferring groups needs one label an example. Leave {method} out of {task}, "
                "or use a method that is given the task's groups."
            )


def check_search(search: SearchState, selected: Metric) -> None:
    ignored = {name for name, setting in evaluation_settings().items() if setting.rules_out}
    searched = {name for axes in search.spaces.values() for name in axes}
    if selected == nll and searched & ignored:
        raise InputError(
            f"The NLL is taken without {' or '.join(sorted(searched & ignored))}, so it cannot "
            "choose a value for that. Give another --select."
        )


def check_softmax(task: str, feature: str) -> None:
    if get_task(task).models.likelihood != "softmax":
        raise InputError(f"{feature} needs one label an example, and {task} scores many answers.")


def check_reference(task: str, source: Source) -> None:
    check_softmax(task, f"Tuning on {INFERRED}, like the method product,")
    for name in source.splits.keys() & {INFERRED, FOLDS}:
        raise InputError(f"Some scores are reported under the name {name}. Rename that split.")


def check_inferable(metric: str) -> None:
    if metric.replace("-", "_") not in (each.name for each in SUITED_METRICS):
        raise InputError(
            f"{INFERRED} estimates accuracy or balanced-accuracy, not {metric}. "
            "Choose one of those, or tune on id_dev."
        )


def check_encoder_axes(task: str, axes: Mapping[str, Axis], settings: Mapping[str, object]) -> None:
    """Refuse a search whose encoders are not all known beforehand, when features are made."""
    if task not in ENCODER_TASKS:
        return
    for name in axes.keys() & {"freeze", "from_head"}:
        raise InputError(f"{name} changes other defaults, so give it to --set, in two studies.")
    if settings["freeze"] or settings["from_head"]:
        shaping = axes.keys() & {"model", "pretrained", "image_size", "max_tokens"}
        if len(shaping) > 1 or not all(axes[name].choices for name in shaping):
            raise InputError(
                f"Each value of {' and '.join(sorted(shaping))} costs a pass of the encoder. "
                "Search one such setting, and list its values: --search KEY=A,B."
            )
