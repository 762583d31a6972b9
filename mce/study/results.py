"""A study read back from the store, finished or not, and its comparisons."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from mce.study import statistics
from mce.study.declaration import BASELINE
from mce.study.records import LiveRun, Run
from mce.study.spec import RunSpec, training_key
from mce.study.state import FIRST_SEARCH_SEED, Arm, StudyState, Trial
from mce.study.statistics import Estimate
from mce.study.store import Store


@dataclass(frozen=True)
class Comparison:
    """A paired gain. `p` is Holm-adjusted, and None with one seed."""

    gain: Estimate
    p: float | None
    family: int

    @property
    def distinguishable(self) -> bool:
        return self.p is not None and self.p < statistics.LEVEL

    @property
    def seeds_to_settle(self) -> int | None:
        return statistics.seeds_to_settle(self.gain, self.family)


class Results:
    """`known` holds runs that were read before, and is filled in."""

    def __init__(
        self, store: Store, state: StudyState, known: dict[str, Run] | None = None
    ) -> None:
        self.store, self.state = store, state
        self.runs: dict[str, Run] = {}
        self.phases: dict[str, str] = {}
        known = {} if known is None else known
        for task, setting in self.settings():
            tested = isinstance(setting, Arm)
            for index, key in enumerate(setting.runs):
                self.phases[key] = state.phase if tested else "search"
                if (run := known.get(key) or store.find(key, tested)) is not None:
                    self.runs[key] = known[key] = run
                elif cause := state.errors.get(training_key(key)):
                    seed = state.seeds[index] if tested else FIRST_SEARCH_SEED + index
                    about = setting.model_dump(include={"method", "settings"})
                    spec = RunSpec(
                        task=task, seed=seed, data=state.tasks[task].data, code="", **about
                    )
                    self.runs[key] = Run(spec=spec, status="failed", cause=cause)

    @functools.cached_property
    def live(self) -> dict[str, LiveRun]:
        """This study's runs that have started and not finished."""
        started = set((self.store.root / "running").names())
        waiting = self.phases.keys() - self.runs.keys()
        unfinished = sorted(started & set(map(training_key, waiting)))
        return {key: live for key in unfinished if (live := self.store.live(key))}

    def trainings(self) -> list[Run]:
        """One of the runs that differ only in their evaluation settings."""
        return list({training_key(run_id): run for run_id, run in self.runs.items()}.values())

    def settings(self) -> list[tuple[str, Trial | Arm]]:
        """Every searched and tested setting, with its task."""
        searched = [
            (search.task, trial) for search in self.state.searches for trial in search.trials
        ]
        return [*searched, *((arm.task, arm) for arm in self.state.arms)]

    def finished_runs(self, setting: Trial | Arm) -> list[Run]:
        return [self.runs[key] for key in setting.runs if key in self.runs]

    def failures(self, setting: Trial | Arm | None = None) -> list[Run]:
        runs = self.runs.values() if setting is None else self.finished_runs(setting)
        return [run for run in runs if run.status == "failed"]

    def values(
        self, setting: Trial | Arm, split: str, metric: str = "accuracy"
    ) -> dict[int, float]:
        """By seed. The split `train` holds each run's summary."""
        found = (self._by_split[key] for key in setting.runs if key in self.runs)
        return {seed: of[split][metric] for seed, of in found if metric in of.get(split, ())}

    def estimate(
        self, setting: Trial | Arm, split: str, metric: str = "accuracy"
    ) -> Estimate | None:
        return statistics.estimate(list(self.values(setting, split, metric).values()))

    def default(self, task: str, method: str = BASELINE) -> Arm | None:
        wanted = (task, method, "default")
        return next((a for a in self.state.arms if (a.task, a.method, a.rule) == wanted), None)

    def gains(self, arm: Arm, other: Arm, split: str) -> list[float]:
        """Paired over the seeds that both finished."""
        ours, theirs = self.values(arm, split), self.values(other, split)
        return [ours[seed] - theirs[seed] for seed in ours if seed in theirs]

    def versus_baseline(self, arm: Arm, split: str) -> Comparison | None:
        """Corrected for all the study's comparisons with a baseline on this split."""
        return self._baseline_families.get(split, {}).get(arm.runs[0])

    def versus_default(self, arm: Arm, split: str) -> Comparison | None:
        """A tuned setting against its method's default, corrected for all those of its rule."""
        alike = [other for other in self.state.arms if other.rule == arm.rule]
        pairs = [(other, self.default(other.task, other.method)) for other in alike]
        return self._compare(pairs, split).get(arm.runs[0])

    def split_sizes(self, task: str) -> dict[str, int]:
        return self.store.data(self.state.tasks[task].data).split_sizes()

    def data_notes(self, task: str) -> list[str]:
        """What preparing the data found, and what the runs say of their models."""
        runs = [run for run in self.runs.values() if run.spec.task == task]
        about = sorted({item for run in runs for item in run.about.items()})
        facts = [f"{name.replace('_', ' ').capitalize()}: {text}." for name, text in about]
        return [*self.store.data(self.state.tasks[task].data).notes(), *facts]

    @functools.cached_property
    def _by_split(self) -> dict[str, tuple[int, dict[str, dict[str, float]]]]:
        return {key: (run.spec.seed, by_split(run)) for key, run in self.runs.items()}

    @functools.cached_property
    def _baseline_families(self) -> dict[str, dict[str, Comparison]]:
        pairs = [(arm, self.default(arm.task)) for arm in self.state.arms]
        splits = {split for run in self.runs.values() for split in run.metrics}
        return {split: self._compare(pairs, split) for split in splits}

    def _compare(
        self, pairs: Sequence[tuple[Arm, Arm | None]], split: str
    ) -> dict[str, Comparison]:
        """By first run, so that a setting that two rules chose counts once."""
        gains = {
            arm.runs[0]: gain
            for arm, other in pairs
            if other is not None
            and other.runs != arm.runs
            and (gain := statistics.estimate(self.gains(arm, other, split)))
        }
        raw = {key: p for key, gain in gains.items() if (p := statistics.p_value(gain)) is not None}
        adjusted = dict(zip(raw, statistics.holm(list(raw.values())), strict=True))
        return {key: Comparison(gain, adjusted.get(key), len(raw)) for key, gain in gains.items()}


def by_split(run: Run) -> dict[str, dict[str, float]]:
    """A run's metrics, with its summary and last check as the split `train`."""
    if run.status != "ok":
        return {}
    last = run.curve[-1]
    train = {"final_accuracy": last["train_accuracy"], "final_nll": last["train_nll"]}
    return {**run.metrics, "train": {**run.summary, **train}}
