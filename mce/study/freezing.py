"""Whether a study's encoder is frozen by default. That is decided once, for all its runs."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence

from mce.errors import DamagedError, InputError
from mce.study.data import StoredData
from mce.study.declaration import BASELINE, Study
from mce.study.space import Axis
from mce.study.spec import resolve_settings
from mce.study.store import Store
from mce.tasks import ENCODER_TASKS, get_task
from mce.tasks.own.task import PreparedOwnTask
from mce.tasks.source import Prepared, Source
from mce.training.config import TrainConfig

NEUTRAL = {"checkpoint_every", "keep_best", "low_layer"}


def frozen_by_default(study: Study, tasks: Sequence[str]) -> Study:
    """With `freeze` set, if it is `quick` and leaves the model and its training to mce."""
    if study.preset != "quick" or not set(tasks) <= set(ENCODER_TASKS):
        return study
    if any(_given(study) & _choices(task) for task in tasks):
        return study
    return dataclasses.replace(study, settings={**study.settings, "freeze": True})


def why_not_frozen(study: Study, sources: Mapping[str, Source], store: Store) -> str | None:
    """A warning, if the study began unfrozen, or the default encoder is not to be had."""
    for name, source in sources.items():
        task, data = get_task(name), store.data(source.fingerprint)
        settings = resolve_settings(name, BASELINE, study.preset, {"freeze": True})
        if "low_layer" not in _given(study) and _began_unfrozen(study, name, source, store):
            return (
                f"{store.out} has this study with a small model that trains whole, so it goes on "
                "with that. For the stronger default, a frozen encoder, give --set freeze=true."
            )
        if has_encoder(data, name, settings):
            continue
        try:
            bound = task.models.bind(Prepared({}, source.recipe), settings)
            assert isinstance(bound, PreparedOwnTask)
            bound.encoder()
        except InputError as error:
            if "low_layer" in _given(study):
                raise
            return (
                f"The default encoder cannot be had, so every run trains a small model instead, "
                f"as with --set freeze=false. Expect far lower scores. {error}"
            )
    return None


def has_encoder(data: StoredData, task: str, settings: Mapping[str, object]) -> bool:
    """Whether such a run is frozen, and the store has its encoder."""
    if task not in ENCODER_TASKS or not settings["freeze"] or data.ready() is None:
        return False
    features = data.features(get_task(task), settings)
    return features is not None and bool(features.stored_names())


def check_encoder_axes(task: str, axes: Mapping[str, Axis], settings: Mapping[str, object]) -> None:
    """Features are made before the search, so every encoder in it must be known by then."""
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


def _began_unfrozen(study: Study, task: str, source: Source, store: Store) -> bool:
    """Under an earlier release, or when the encoder could not be had."""
    for study_id in store.study_ids():
        with contextlib.suppress(DamagedError):
            state = store.study(study_id)
            about = state.tasks.get(task)
            if about is None or about.data != source.fingerprint:
                continue
            changed = {name for arm in state.arms if arm.rule == "default" for name in arm.changed}
            if (state.name, state.preset) == (study.name, "quick") and not changed & _choices(task):
                return True
    return False


def _choices(task: str) -> set[str]:
    """The settings that say which model is trained, or how."""
    return {*TrainConfig.model_fields, *get_task(task).models.Config.model_fields} - NEUTRAL


def _given(study: Study) -> set[str]:
    return {key.rpartition(".")[2] for key in (*study.settings, *study.space)}
