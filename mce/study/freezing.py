"""Decides from a study's options alone whether its encoder is frozen by default."""

import dataclasses
from collections.abc import Mapping, Sequence

from mce.errors import InputError
from mce.study.declaration import Study
from mce.study.space import Axis
from mce.tasks import ENCODER_TASKS
from mce.tasks.own.protocol import Switches


def frozen_by_default(study: Study, tasks: Sequence[str]) -> Study:
    """Sets `freeze` in a `quick` study, unless `model`, `freeze` or `from_head` says otherwise."""
    if study.preset != "quick" or not set(tasks) <= set(ENCODER_TASKS):
        return study
    given = {key.rpartition(".")[2] for key in (*study.settings, *study.space)}
    if (
        "model" in given
        or {"freeze", "from_head"} & study.space.keys()
        or "freeze" in study.settings
    ):
        return study
    if Switches.pick(study.settings).from_head:
        return study
    # A method's own from_head=true fine-tunes that method, and leaves the others frozen.
    settings = {"freeze": True, **study.settings}
    for key, value in study.settings.items():
        if key.endswith(".from_head") and Switches.parse({"from_head": value}).from_head:
            settings.setdefault(key.replace(".from_head", ".freeze"), False)
    return dataclasses.replace(study, settings=settings)


def check_encoder_axes(task: str, axes: Mapping[str, Axis], settings: Mapping[str, object]) -> None:
    """Refuses a search whose encoders are not all known beforehand, when features are made."""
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
