"""A study as it is stored: what was planned, and which runs belong to what."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from mce.data.overview import Overview
from mce.data.splits import DEV_SPLITS, SPLITS
from mce.methods import get_method, method_names
from mce.metrics.base import Bounds, Metric, Objective
from mce.metrics.evaluation import evaluation_settings
from mce.metrics.inferred import INFERRED
from mce.metrics.standard import metric_named
from mce.settings import Value
from mce.storage import without_credentials
from mce.study.declaration import Kind
from mce.study.rungs import RUNGS, most_at_rungs
from mce.study.space import Axis
from mce.study.spec import training_key
from mce.training.config import TrainConfig

# Confirm and fixed runs use seeds 0, 1, ...; a search uses this one and those after it.
FIRST_SEARCH_SEED = 1_000_000


class Suggestion(BaseModel):
    method: str
    params: dict[str, Value]
    origin: Literal["default", "random", "tpe", "grid", "nearby", "own"]


class Trial(Suggestion):
    """A setting in a search. `stopped` means that it fell behind, and trained no further.

    `runs` are by seed. `early` are the first seed's at each rung where halving paused it.
    """

    number: int
    state: Literal["running", "complete", "stopped", "failed"] = "running"
    settings: dict[str, object] = {}
    runs: list[str] = []
    early: list[str] = []

    def at_rung(self, rung: int) -> "Paused":
        paused = {"runs": [self.early[rung]], "share": RUNGS[rung]}
        return Paused.model_validate({**dict(self), **paused})

    @property
    def furthest(self) -> "Trial":
        return self.at_rung(len(self.early) - 1) if self.early and not self.runs else self


class Paused(Trial):
    """A trial as it was after a `share` of its steps."""

    share: float


class SearchState(BaseModel):
    """`spaces` has the axes of each method, and `defaults` where the untuned methods lie."""

    key: str
    task: str
    spaces: dict[str, dict[str, Axis]]
    defaults: dict[str, dict[str, Value]]
    sampler: str
    lag: int
    tune_on: str
    budget: int
    seeds: int
    adaptive: bool
    metric: str = "accuracy"
    halving: bool = False
    minutes: float | None = None
    trials: list[Trial] = []

    @property
    def trains_once(self) -> bool:
        """Whether it searches evaluation settings alone, so that a method's trials share runs."""
        names = evaluation_settings().keys()
        return all(axes and axes.keys() <= names for axes in self.spaces.values())

    def unsuggested(self, further: int | None) -> int:
        """At most `further`. With a time budget it is unknown, and so none by default."""
        most = (0 if self.minutes else self.budget) if further is None else further
        return min(most, self.budget - len(self.trials))

    def rung_sizes(self, further: int | None) -> list[int]:
        """Under halving, as `most_at_rungs`."""
        return most_at_rungs(len(self.trials) + self.unsuggested(further), len(self.spaces))

    @property
    def is_over(self) -> bool:
        running = any(trial.state == "running" for trial in self.trials)
        return not running and len(self.trials) >= self.budget


class Finalist(BaseModel):
    """A setting that is tested. `rule` is `default`, or the dev split on which it was chosen.

    `starred` marks one that was tuned out of domain, here or by the paper. `published` is the
    paper's accuracy by split, where the protocol is the paper's. `params` are the searched
    settings, `changed` those and the ones from `--set`, and `settings` all of them.
    """

    task: str
    method: str
    rule: str = "default"
    starred: bool = False
    needs_groups: bool = False
    infers_groups: bool = False
    published: dict[str, float] = {}
    changed: dict[str, object] = {}
    params: dict[str, Value] = {}
    settings: dict[str, object] = {}
    runs: list[str] = []

    @property
    def training(self) -> TrainConfig:
        return TrainConfig.pick(self.settings)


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


class TaskState(BaseModel):
    """`tables` are the task's own: by title and column, the split and the metric to show.

    `scoring` names the code with which its runs were scored. `reference` is the key of the
    reference, if the study has one.
    """

    data: str
    description: str
    tables: dict[str, dict[str, tuple[str, str]]] = {}
    captions: dict[str, str] = {}
    group_names: list[str] = []
    hard: bool = False
    scoring: dict[str, int | str] = {"evaluation": 1}
    overview: Overview | None = None
    models: list[str] = []
    reference: str = ""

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
    """`errors` holds the cause for each run that crashed. The next command tries those again.

    `data` is None where it was given as anything but one path. `metric` and `tune_on` name the
    objective. `max_id_loss` is None if the winner is simply the best. `arms` are the finalists of
    all tasks.
    """

    id: str
    name: str
    kind: Kind
    preset: str
    data: Annotated[str, AfterValidator(without_credentials)] | None = None
    data_by_split: list[str] = []
    data_given: bool = False
    columns: dict[str, list[str]] = {}
    tune_on: str = "ood_dev"
    metric: str = "accuracy"
    own_metrics: list[StoredMetric] = []
    max_id_loss: float | None = None
    average_seeds: bool = False
    seeds: list[int]
    tasks: dict[str, TaskState]
    searches: list[SearchState]
    arms: list[Finalist]
    # A study from before these were stored gets those of the built-in methods.
    method_notes: MethodNotes = Field(default_factory=lambda: MethodNotes.of(method_names()))
    errors: dict[str, str] = {}
    warnings: list[str] = []  # those that the plan showed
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

    def finalists(self, task: str) -> list[Finalist]:
        """By method, and within one the tuned settings first."""
        found = [finalist for finalist in self.arms if finalist.task == task]
        methods = list(dict.fromkeys(finalist.method for finalist in found))
        rules = [INFERRED, "ood_dev", "id_dev", "default"]
        return sorted(found, key=lambda each: (methods.index(each.method), rules.index(each.rule)))

    def distinct_finalists(self, task: str) -> list[Finalist]:
        """A setting that two rules chose stands once, as the less tuned of them."""
        return list({each.runs[0]: each for each in self.finalists(task)}.values())

    def rules(self, task: str) -> list[str]:
        """The splits on each of which a search has a winner."""
        about = self.tasks[task]
        # Halving trains to the end only what is good on the split that it is tuned on.
        if self.kind == "auto" or any(search.halving for search in self.searches):
            return [self.tune_on]
        if self.tune_on != INFERRED:
            return about.dev_splits
        return [INFERRED, *(["id_dev"] if about.hard else about.dev_splits)]

    def most_runs(self, further: int | None = None) -> int:
        """The trainings in the study, counting those that early stopping may yet save.

        With `further`, each search is taken to end after so many more settings.
        """
        known = {key for finalist in self.arms for key in finalist.runs}
        unknown = 0
        for search in self.searches:
            whole = [key for trial in search.trials for key in trial.runs]
            known.update(whole)
            if search.trials and search.trains_once:
                untried = search.spaces.keys() - {trial.method for trial in search.trials}
                unknown += len(untried) * search.seeds
                continue
            if search.is_over:
                continue
            if search.halving:
                *_, to_the_end, with_every_seed = search.rung_sizes(further)
                unknown += max(0, to_the_end + with_every_seed * (search.seeds - 1) - len(whole))
            else:
                running = [trial for trial in search.trials if trial.state == "running"]
                unknown += search.unsuggested(further) * search.seeds
                trainings = {_training(trial): len(trial.runs) for trial in running}
                unknown += sum(search.seeds - begun for begun in trainings.values())
            winners = 2 if self.kind == "auto" else len(self.rules(search.task))
            unknown += winners * len(self.seeds)
        return len(set(map(training_key, known))) + unknown + self.most_early_runs(further)

    def most_early_runs(self, further: int | None = None) -> int:
        """Those of `most_runs` that halving pauses."""
        early = 0
        for search in self.searches:
            if search.halving and not search.is_over:
                early += sum(search.rung_sizes(further)[: len(RUNGS) - 1])
            else:
                early += len({training_key(key) for trial in search.trials for key in trial.early})
        return early


def _training(trial: Trial) -> str:
    """The same for trials that differ only in their evaluation settings."""
    return training_key(trial.runs[0]) if trial.runs else str(trial.number)
