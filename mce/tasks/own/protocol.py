"""Says how models of users' own data are trained and scored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from mce.methods import get_method
from mce.metrics.predictions import Predictions
from mce.metrics.scoring import classification_metrics
from mce.settings import Settings
from mce.tasks.parts import TaskProtocol

ADAM = {"optimizer": "adamw", "weight_decay": 0.01, "schedule": "linear", "patience": None}
SMOKE = {"batch_size": 64, "max_steps": 8, "check_every": 8}
# Adam with an L2 penalty, as the rate falls to zero, ends at the penalised optimum.
HEADS = {
    "optimizer": "adam",
    "decay_biases": False,
    "low_lr": None,
    "clip_norm": None,
    "precision": "fp32",
    "batch_size": 512,
    "micro_batch_size": None,
    "max_steps": 300,
    "epochs": None,
    "check_every": 50,
}
# It was trained to compare two texts. An embedding model mostly averages them.
PAIR_ENCODER = "cross-encoder/nli-MiniLM2-L6-H768"
SMALL_DATA = 2000
FINE_TUNING = {"lr": 2e-5, "micro_batch_size": 16}


class Switches(Settings):
    freeze: bool = False
    from_head: bool = False


@dataclass(frozen=True)
class OwnProtocol(TaskProtocol):
    """`encoder` takes the place of the `quick` preset's model where features are needed.

    `penalty` is that of the heads on its features, for small data. The weaker it is, the higher
    the `rate` at which they reach their optimum. `commit_of` pins a model that is on the Hub.
    """

    presets: Mapping[str, Mapping[str, object]]
    encoder: Mapping[str, object] = field(default_factory=dict)
    penalty: float = 0.0
    rate: float = 0.01
    commit_of: Callable[[str], str | None] = lambda model: None

    def head_penalty(self, examples: int) -> float:
        """Returns the L2 penalty, which like a prior counts for less against more examples."""
        return float(f"{self.penalty * min(1, SMALL_DATA / max(examples, 1)):.1g}")

    def defaults(self, preset: str, method: str) -> dict[str, object]:
        settings: dict[str, object] = {**ADAM, "warmup": 0.05}
        if preset == "smoke":
            settings.update(SMOKE)
        if not get_method(method).twin:
            settings["low_lr"] = 0.01
        return {**settings, **self.presets[preset]}

    def implied(self, preset: str, given: Mapping[str, object], examples: int) -> dict[str, object]:
        if not self.encoder:
            return {}
        switches = Switches.pick(given)
        found = dict(self.encoder) if preset == "quick" and switches != Switches() else {}
        if switches.freeze and preset != "smoke":
            found |= HEADS | {"lr": self.rate, "weight_decay": self.head_penalty(examples)}
        if switches.from_head and preset == "quick":
            found |= FINE_TUNING
        if not given.get("model_commit"):
            model = {**self.presets[preset], **found, **given}["model"]
            found["model_commit"] = self.commit_of(str(model))
        return found

    def metrics(self, predictions: Predictions) -> dict[str, float]:
        """Without a group column, the groups are the classes."""
        groups = predictions.labels if predictions.groups is None else predictions.groups
        if predictions.members is None:
            each = predictions.accuracy_by(groups)
        else:
            each = predictions.accuracy_by_membership()
        named = {f"group_{number}_accuracy": value for number, value in each.items()}
        named["classes_predicted"] = len(predictions.high.argmax(1).unique())
        return classification_metrics(predictions._replace(groups=groups)) | named
