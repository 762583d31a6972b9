"""A study as it is stored: what was planned, and which runs belong to what."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, JsonValue

from mce.data.overview import Overview
from mce.data.splits import DEV_SPLITS, SPLITS
from mce.methods import get_method
from mce.metrics.base import Bounds, Metric, Objective
from mce.metrics.evaluation import evaluation_settings
from mce.metrics.inferred import INFERRED
from mce.metrics.standard import metric_named
from mce.options import BASELINE
from mce.settings import Value
from mce.space import Axis
from mce.spec import RunSpec
from mce.storage import without_credentials
from mce.training.config import TrainConfig

STUDY_FORMAT = 2
# Confirm and fixed runs use seeds 0, 1, ...; a search uses this one and those after it.
FIRST_SEARCH_SEED = 1_000_000


class Suggestion(BaseModel):
    method: str
    params: dict[str, Value]
    origin: Literal["default", "random", "tpe", "grid", "nearby", "own"]


class Trial(Suggestion):
    """A config in a search. `stopped` means that it fell behind, and trained no further.

    `runs` are by seed. `paused` are the first seed's runs that ended early, by share of the steps.
    """

    number: int
    state: Literal["running", "complete", "stopped", "failed"] = "running"
    settings: dict[str, object] = {}
    runs: list[str] = []
    paused: dict[float, str] = {}

    def at(self, share: float) -> "Paused":
        return Paused.model_validate({**dict(self), "runs": [self.paused[share]], "share": share})

    @property
    def furthest(self) -> "Trial":
        return self.at(max(self.paused)) if self.paused and not self.runs else self


class Paused(Trial):
    """A trial as it was after a `share` of its steps."""

    share: float


class SearchState(BaseModel):
    """`spaces` has the axes of each method, and `defaults` where the untuned methods lie.

    On each of the `splits`, each of the `contests`, which is a list of methods, has one winner.
    """

    key: str
    dataset: str
    spaces: dict[str, dict[str, Axis]]
    defaults: dict[str, dict[str, Value]]
    sampler: str
    pruner: str
    pruning: str = ""  # the pruner's description
    lag: int
    tune_on: str
    splits: list[str] = []
    contests: list[list[str]] = []
    budget: int
    seeds: int
    minutes: float | None = None
    trials: list[Trial] = []

    @property
    def trains_once(self) -> bool:
        """Whether it searches evaluation settings alone, so that a method's trials share runs."""
        names = evaluation_settings().keys()
        return all(axes and axes.keys() <= names for axes in self.spaces.values())

    @property
    def pauses(self) -> list[float]:
        """The shares of their steps after which trials have been paused."""
        return sorted({share for trial in self.trials for share in trial.paused})


class Candidate(BaseModel):
    """A setting that is tested. `rule` is `default`, or the dev split on which it was chosen.

    `starred` marks one that was tuned out of domain, here or by the paper. `published` is the
    paper's accuracy by split, where the protocol is the paper's. `params` are the searched
    settings, `changed` those and the ones from `--set`, and `settings` all of them.
    """

    dataset: str
    method: str
    rule: str = "default"
    starred: bool = False
    needs_groups: bool = False
    infers_groups: bool = False
    preferred: bool = False  # to plain training, where dev data cannot tell them apart
    exact: bool = False  # if so, one run stands for every seed
    published: dict[str, float] = {}
    levels: dict[str, str] = {}  # in an ablation's cell, by factor
    changed: dict[str, object] = {}
    params: dict[str, Value] = {}
    settings: dict[str, object] = {}
    runs: list[str] = []

    @property
    def training(self) -> TrainConfig:
        return TrainConfig.pick(self.settings)

    @property
    def is_plain(self) -> bool:
        return (
            self.settings["bias"] == "none"
            if "bias" in self.settings and self.exact
            else self.method == BASELINE
        )


class StoredMetric(BaseModel):
    """A user's metric without its function. `code` is a hash of that."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    name: str
    greater_is_better: bool
    bounds: Bounds
    code: str

    @property
    def metric(self) -> Metric:
        return Metric(self.name, self.name, None, self.greater_is_better, self.bounds)


class DatasetState(BaseModel):
    """`tables` are the task's own: by title and column, the split and the metric to show.

    `scoring` names the code with which its runs were scored. `reference` is the key of the
    reference, if the study has one. `family`, `holdout`, `levels` and `columns` are as in the plan.
    """

    task: str
    family: str
    holdout: str = ""
    levels: dict[str, Value] = {}
    columns: dict[str, list[str]] = {}
    data: str
    description: str
    tables: dict[str, dict[str, tuple[str, str]]] = {}
    captions: dict[str, str] = {}
    group_names: list[str] = []
    hard: bool = False
    scoring: dict[str, int | str]
    overview: Overview | None = None
    models: list[str] = []
    reference: str = ""
    shortcuts: list[str] = []

    @property
    def dev_splits(self) -> list[str]:
        """A user's out-of-domain test set may have no dev split beside it."""
        given = DEV_SPLITS if self.overview is None or self.hard else self.overview.splits
        return [split for split in DEV_SPLITS if split in given]

    @property
    def named_tests(self) -> list[str]:
        return (
            [split for split in self.overview.splits if split not in SPLITS]
            if self.overview
            else []
        )


class MethodNotes(BaseModel):
    """What a study's methods ask of its reports, which then need not import a user's method."""

    problems: dict[str, str]
    smoothed_by: list[str]

    @classmethod
    def of(cls, names: Iterable[str]) -> Self:
        methods = [get_method(name) for name in names]
        return cls(
            problems={name: text for method in methods for name, text in method.problems.items()},
            smoothed_by=sorted({method.smoothed_by for method in methods if method.smoothed_by}),
        )


class StudyState(BaseModel):
    """Records a study. `sections` name the parts of its report, and `selector` picks its winner.

    `data` is None where it was given as anything but one path. `metric` and `tune_on` name the
    objective. With `tuned_baseline`, gains are over plain training as the study tuned it. `errors`
    holds the cause for each run that crashed, and the next command tries those again. `most_runs`
    counts the trainings, with those that pruning may yet save.
    """

    format: int = STUDY_FORMAT
    id: str
    name: str
    preset: str
    data: Annotated[str, AfterValidator(without_credentials)] | None = None
    data_by_split: list[str] = []
    data_given: bool = False
    tune_on: str = "ood_dev"
    metric: str = "accuracy"
    own_metrics: list[StoredMetric] = []
    selector: str = "best"
    max_id_loss: float | None = None
    shift_weight: float = 1.0  # of the objective in a choice, beside the in-domain score
    positive: str | None = None
    calibrated: bool = False  # whether the saved model's probabilities are
    tuned_baseline: bool = False
    sections: list[str]
    average_seeds: bool = False
    factors: dict[str, list[str]] = {}  # each one's levels, with the reference first
    provenance: dict[str, JsonValue] = {}
    seeds: list[int]
    datasets: dict[str, DatasetState]
    searches: list[SearchState]
    candidates: list[Candidate]
    method_notes: MethodNotes
    errors: dict[str, str] = {}
    warnings: list[str] = []  # those that the plan showed
    most_runs: int = 0
    finished: bool = False

    @property
    def phase(self) -> str:
        """Of the tested runs."""
        return "confirm" if self.searches else "fixed"

    @property
    def objective(self) -> Objective:
        return Objective(self.metric_named(self.metric), self.tune_on)

    def metric_named(self, name: str) -> Metric:
        """Any metric or diagnostic of this study, by its name in `results.parquet`."""
        for own in self.own_metrics:
            if own.name == name:
                return own.metric
        return metric_named(name)

    def candidates_on(self, dataset: str) -> list[Candidate]:
        """By method, and within one the tuned settings first."""
        found = [candidate for candidate in self.candidates if candidate.dataset == dataset]
        methods = list(dict.fromkeys(candidate.method for candidate in found))
        rules = [INFERRED, "ood_dev", "id_dev", "default"]
        return sorted(found, key=lambda each: (methods.index(each.method), rules.index(each.rule)))

    def distinct_candidates(self, dataset: str) -> list[Candidate]:
        """A setting that two rules chose stands once, as the less tuned of them."""
        return list({each.runs[0]: each for each in self.candidates_on(dataset)}.values())

    def families(self) -> dict[str, list[Candidate]]:
        """Group the candidates by task and held-out domain."""
        families: dict[str, list[Candidate]] = {}
        for candidate in self.candidates:
            families.setdefault(self.datasets[candidate.dataset].family, []).append(candidate)
        return families

    def dataset_of(self, spec: RunSpec) -> str:
        """Name the data set on which a run trains."""
        names = {(about.task, about.data): name for name, about in self.datasets.items()}
        return names[spec.task, spec.data]
