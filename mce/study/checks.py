"""Requests that no run could carry out."""

import math

from mce.errors import InputError, unknown
from mce.methods import get_method
from mce.metrics.base import Metric
from mce.metrics.evaluation import evaluation_settings
from mce.metrics.inferred import INFERRED, MODELLED, SUITED_METRICS
from mce.metrics.standard import nll
from mce.plugins import is_import_path
from mce.study.declaration import PRESETS, SAMPLERS, Auto, SingleRun, Study
from mce.study.own_sampler import sampler_name
from mce.study.state import Finalist, SearchState
from mce.tasks import get_task
from mce.tasks.base import DEV_SPLITS, Source
from mce.tasks.own.data import OwnData

MOST_SEEDS, MOST_TRIALS = 1_000, 10_000


def check_audit(task: str, method: str) -> None:
    if not isinstance(get_task(task).data, OwnData):
        raise InputError("An audit is for your own data. Give --task image, text or table.")
    if not get_method(method).auditable:
        raise InputError("An audit needs a low-capacity model. Use --method mce or no-ci.")


def check_choices(study: Study) -> None:
    sampler = sampler_name(study.sampler)
    samplers = [str(Auto.sampler)] if isinstance(study, Auto) else SAMPLERS
    for kind, value, choices in (
        ("preset", study.preset, PRESETS),
        ("sampler", sampler, [sampler] if is_import_path(sampler) else samplers),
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
    if study.minutes is not None and study.kind != "sweep":
        raise InputError(
            "A time budget would tune methods unequally. Give --trials, or use a sweep."
        )
    if study.halving is True and (study.all_seeds or isinstance(study, Auto)):
        raise InputError(
            "--halving stops settings early, which --all-seeds and `mce auto` never do."
        )
    if study.max_id_loss is not None and not 0 <= study.max_id_loss <= 100:
        raise InputError(
            f"--max-id-loss is in points, from 0 to 100 (no limit), not {study.max_id_loss:g}."
        )
    if len(study.tasks) > 1 and (isinstance(study, Auto) or study.average_seeds):
        raise InputError("This saves one model, so it takes one task. Run it once for each.")
    if isinstance(study, SingleRun) and not 0 <= study.seed < 2**63:
        raise InputError(f"--seed must be from 0 to 2^63 - 1, not {study.seed}.")
    if isinstance(study, SingleRun) and len(study.tasks) * len(study.methods) > 1:
        raise InputError("This takes one task and one method. For more, use `mce ablate`.")


def check_method(finalist: Finalist, source: Source) -> None:
    task, method = finalist.task, finalist.method
    if not source.fingerprint:  # a plan that is only shown, without its data
        return
    if finalist.needs_groups and not source.train_groups:
        raise InputError(
            f"{method} needs each training example's group, and {task} has none. "
            "Leave it out, or for your own data name a column with --group. "
            "The built-in methods also take --set infer_groups=true."
        )
    if get_task(task).models.likelihood != "softmax":
        if get_method(method).softmax_only:
            raise InputError(f"{method} needs one label an example. Leave it out of {task}.")
        if finalist.infers_groups:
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
    for name in source.splits.keys() & {INFERRED, MODELLED}:
        raise InputError(f"Some scores are reported under the name {name}. Rename that split.")


def check_inferable(metric: str) -> None:
    if metric.replace("-", "_") not in (each.name for each in SUITED_METRICS):
        raise InputError(
            f"{INFERRED} estimates accuracy or balanced-accuracy, not {metric}. "
            "Choose one of those, or tune on id_dev."
        )
