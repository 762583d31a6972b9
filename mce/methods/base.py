"""Defines what a method is given, and what it must provide."""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from torch import Tensor, nn

from mce.core.likelihood import SOFTMAX, Likelihood
from mce.settings import Settings

DEFAULT_REFIT_SPLIT = "id_dev"


class Outputs(NamedTuple):
    """Holds both heads' logits and the high-capacity model's last hidden layer, if needed."""

    high: Tensor
    low: Tensor | None = None
    features: Tensor | None = None

    def both(self) -> tuple[Tensor, Tensor]:
        """Return the high and the low model's logits, in a stage that runs both."""
        assert self.low is not None, "this stage runs one model only"
        return self.high, self.low


class Targets(NamedTuple):
    """Holds all that is known of a batch but its inputs. `bias` is a bias-only model's log q, N×C.

    Under sigmoids, `labels` are N×C scores, and `bias` and a method's `log_prior` are log-odds.
    """

    ids: Tensor
    labels: Tensor
    weights: Tensor
    groups: Tensor | None = None
    bias: Tensor | None = None


def label_groups(labels: Tensor, groups: Tensor) -> Tensor:
    """Number from 0 the pairs of label and group that occur; under sigmoids, the groups."""
    pairs = groups.long().unique(return_inverse=True)[1]
    if labels.ndim == 1:  # as one number, which sorts many times faster than a pair
        pairs = labels.long() * len(pairs) + pairs.to(labels.device)
    numbers: Tensor = pairs.unique(return_inverse=True)[1]
    return numbers


class Scores(NamedTuple):
    """Holds N×C scores whose softmax or sigmoid is each predictor's output.

    `high` is the prediction.
    """

    high: Tensor
    low: Tensor | None = None
    ensemble: Tensor | None = None


@dataclass(frozen=True)
class Stage:
    """Describes one pass of the training loop, with a fresh optimiser, and the heads that it runs.

    Without `high`, the low-capacity model runs alone, and its logits come as `Outputs.high`.
    """

    high: bool = True
    low: Literal["off", "trained", "frozen"] = "trained"
    # What every batch holds equally, if not the classes in their training proportions.
    balance: Literal["classes", "groups"] | None = None
    # Whether the warm-up and the decay are fitted to this stage's steps, and not to `max_steps`.
    own_schedule: bool = False


class Method(nn.Module):
    """Defines a training loss and a way to predict. It always sees the whole batch.

    A method's parameters are trained with the models', and its `state_dict` is checkpointed.
    """

    Config: ClassVar[type[Settings]] = Settings
    # What fits it: a module of `mce.estimators`, or `package.module:Class`.
    estimator: ClassVar[str] = "trainer"
    # Whether that estimator fits a table or frozen features in one solve, whatever the seed.
    exact: ClassVar[bool] = False
    # Raise it when a change to this class changes results. Its subclasses' run keys move too.
    revision: ClassVar[int] = 0
    stages: ClassVar[tuple[Stage, ...]] = (Stage(),)
    # The ranges that `mce ablate --trials` tunes, written as for `--search`.
    space: ClassVar[dict[str, str]] = {}
    # Settings that it has in a study, on top of the task's defaults.
    study_defaults: ClassVar[dict[str, object]] = {}
    # And those that it has on a frozen encoder's features.
    frozen_defaults: ClassVar[dict[str, object]] = {}
    # And those that it has where the user names a shortcut.
    with_shortcut: ClassVar[dict[str, object]] = {}
    # Settings that `mce auto` tries at up to ten times more and less, besides those in `space`.
    also_scaled: ClassVar[tuple[str, ...]] = ()
    # Where it starts those searches, if not at the defaults. A value out of range is passed over.
    auto_start: ClassVar[dict[str, float]] = {}
    needs_bias: ClassVar[bool] = False
    # Whether a study gives it the reference's log-probabilities as the training examples' bias.
    needs_reference: ClassVar[bool] = False
    # Whether training examples must have groups. Tables mark that, unless they are inferred.
    needs_groups: ClassVar[bool] = False
    softmax_only: ClassVar[bool] = False
    # Whether the low-capacity model is replaced by a second high-capacity one.
    twin: ClassVar[bool] = False
    # Whether the models' last layers are set to zero before training.
    starts_at_zero: ClassVar[bool] = False
    # Whether `calibrate` must see a training sample before `scores` can be used.
    calibrated: ClassVar[bool] = False
    # Whether the tasks' defaults for it were tuned on out-of-domain data. Tables mark that.
    tuned_by_paper: ClassVar[bool] = False
    # Whether its loss is poor on small batches. A task's defaults may allow for that.
    needs_large_batches: ClassVar[bool] = False
    # Whether the low-capacity model learns the shortcut and predicts alone, as `mce audit` needs.
    auditable: ClassVar[bool] = False
    # Whether its scores have an ensemble of its two models, as `low_weight` needs.
    joins_models: ClassVar[bool] = False
    # The entries of `summary` that are above zero after a bad run, each with its warning.
    problems: ClassVar[dict[str, str]] = {}
    # The setting, if any, against which a report shows how smooth the training was.
    smoothed_by: ClassVar[str | None] = None

    def __init__(
        self,
        config: Settings,
        log_prior: Tensor,
        feature_size: int,
        likelihood: Likelihood = SOFTMAX,
    ) -> None:
        super().__init__()
        self.config, self.feature_size, self.likelihood = config, feature_size, likelihood
        self.log_prior: Tensor
        self.register_buffer("log_prior", log_prior)
        # What training alone needs. Checkpoints hold it, and a saved model does not.
        self.memory: dict[str, Tensor] = {}
        self.build()

    def build(self) -> None:
        """Make the method's own layers and buffers."""

    def begin(self, labels: Tensor, seed: int) -> None:
        """Before training, fill `memory`. `labels` are all the training examples', by id."""

    @classmethod
    def needs_features(cls, config: Settings) -> bool:
        return False

    @classmethod
    def bias_model(cls, config: Settings) -> str | None:
        """Name what a study gives it as the examples' bias: `reference`, or the `groups`' table."""
        return (
            "reference" if cls.needs_reference or getattr(config, "use_reference", False) else None
        )

    @classmethod
    def infers_groups(cls, config: Settings) -> bool:
        """Say whether its groups are those that XRM's twins infer.

        `config` is then a `TwinsConfig`.
        """
        return False

    @classmethod
    def refit_split(cls, config: Settings) -> str | None:
        """Name the dev split, if any, that `refit` is given once training has ended."""
        return None

    @classmethod
    def suited_defaults(cls, classes: int, likelihood: str) -> dict[str, object]:
        """Return defaults that suit such data better than `Config`'s. `paper` ignores them."""
        return {}

    @classmethod
    def same_as(cls, config: Settings) -> str | None:
        """Name another method that trains as this one does with these settings."""
        return None

    @classmethod
    def cautions(cls, config: Settings, classes: int, likelihood: str) -> list[str]:
        """List the warnings to give before training with these settings."""
        return []

    @classmethod
    def uses_low(cls) -> bool:
        return any(stage.low != "off" for stage in cls.stages)

    def stage_steps(self, stage: int, steps: int) -> int:
        """Say how many of the configured steps a stage may take."""
        return steps

    def held_out_share(self) -> float:
        """Say how much of each group is kept from training for `refit`, if it has no dev split."""
        return 0.0

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        raise NotImplementedError

    def plain_loss(self, scores: Tensor, targets: Targets) -> Tensor:
        """Return the weighted mean negative log-likelihood."""
        return self.likelihood.loss(scores, targets.labels, targets.weights)

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        """Predict, without labels."""
        raise NotImplementedError

    def calibrate(self, outputs: Outputs, targets: Targets) -> None:
        raise NotImplementedError

    def refit(self, outputs: Outputs, targets: Targets) -> None:
        """Fit the predictor to examples that the models were not trained on."""
        raise NotImplementedError

    def summary(self, train_accuracy: float) -> dict[str, float]:
        """Return numbers for the run's record, once training has ended at this accuracy."""
        return {}
