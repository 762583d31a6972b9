"""An equal budget: what `mce ablate --trials` searches for every method, the baseline included."""

from collections.abc import Mapping

from mce.study.declaration import Study

RATE_FACTOR = 10
# Each reaches a decay that is strong for its optimiser. AdamW's is multiplied by the learning rate.
WEIGHT_DECAY = {"adam": "log:1e-6:0.1", "adamw": "log:0.001:10"}
OTHER_WEIGHT_DECAY = "log:1e-5:1"
HEADS_WEIGHT_DECAY = "log:1e-4:3"


def tunes_equally(study: Study) -> bool:
    """Not on a grid: with two more axes, its first points would cover only a corner."""
    if study.kind == "auto":
        return True
    return study.kind == "ablation" and bool(study.trials) and study.sampler != "grid"


def shared_space(settings: Mapping[str, object]) -> dict[str, str]:
    """The ranges around a method's untuned settings, written as for `--search`."""
    rate = float(str(settings["lr"]))
    decay = WEIGHT_DECAY.get(str(settings["optimizer"]), OTHER_WEIGHT_DECAY)
    return {
        "lr": f"log:{rate / RATE_FACTOR:g}:{rate * RATE_FACTOR:g}",
        "weight_decay": HEADS_WEIGHT_DECAY if settings.get("freeze") is True else decay,
    }
