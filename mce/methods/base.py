"""What a method is given, and what it must provide."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from torch import Tensor, nn

from mce.core.likelihood import SOFTMAX, Likelihood
from mce.settings import Settings


class Outputs(NamedTuple):
    """Both heads' logits (N×C) and the high-capacity model's last hidden layer, as asked for."""

    high: Any
    low: Any = None
    features: Any = None


class Targets(NamedTuple):
    """All that is known of a batch but its inputs. `bias` is a bias-only model's log q, N×C.

    Under sigmoids, `labels` are N×C scores, and `bias` and a method's `log_prior` are log-odds.
    """

    ids: Tensor
    labels: Tensor
    weights: Tensor
    groups: Any = None
    bias: Any = None


class Scores(NamedTuple):
    """N×C scores whose softmax or sigmoid is each predictor's output. `high` is the prediction."""

    high: Tensor
    low: Tensor | None = None
    ensemble: Tensor | None = None


@dataclass(frozen=True)
class Stage:
    """One pass of the training loop, with a fresh optimiser, and the heads that it runs."""

    high: bool = True
    low: Literal["off", "trained", "frozen"] = "trained"


class Method(nn.Module):
    """A training loss and a way to predict. It always sees the whole batch.

    A method's parameters are trained with the models', and its `state_dict` is checkpointed.
    """

    Config: ClassVar[type[Settings]] = Settings
    stages: ClassVar[tuple[Stage, ...]] = (Stage(),)
    # The ranges that `mce ablate --trials` tunes, written as for `--search`.
    space: ClassVar[dict[str, str]] = {}
    needs_bias: ClassVar[bool] = False
    # Whether the low-capacity model is replaced by a second high-capacity one.
    twin: ClassVar[bool] = False
    # Whether `calibrate` must see a training sample before `scores` can be used.
    calibrated: ClassVar[bool] = False
    # Whether the tasks' defaults for it were tuned on out-of-domain data. Tables mark that.
    tuned_by_paper: ClassVar[bool] = False

    def __init__(
        self, config: Any, log_prior: Tensor, feature_size: int, likelihood: Likelihood = SOFTMAX
    ) -> None:
        super().__init__()
        self.config, self.likelihood = config, likelihood
        self.log_prior: Tensor
        self.register_buffer("log_prior", log_prior)

    @classmethod
    def needs_features(cls, config: Any) -> bool:
        return False

    @classmethod
    def uses_low(cls) -> bool:
        return any(stage.low != "off" for stage in cls.stages)

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        raise NotImplementedError

    def plain_loss(self, scores: Tensor, targets: Targets) -> Tensor:
        """The weighted mean negative log-likelihood."""
        return self.likelihood.loss(scores, targets.labels, targets.weights)

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        """Predict, without labels."""
        raise NotImplementedError

    def calibrate(self, outputs: Outputs, targets: Targets) -> None:
        raise NotImplementedError

    def counters(self) -> dict[str, float]:
        """Counts for the run's record."""
        return {}
