"""Which waiting Tune trial is given a worker that has come free."""

from collections.abc import Callable

from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler


class Handover(FIFOScheduler):
    """The oldest trial that has no worker on its way.

    Tune would choose the oldest of all, and kill the worker that is starting for it. Where trials
    end faster than a worker starts, as on a large cluster, new workers would then never get ready.
    """

    def __init__(self, slots: Callable[[], int]) -> None:
        super().__init__()
        self.slots = slots
        self.trials: list[Trial] = []

    def __getstate__(self) -> dict[str, object]:
        """Tune's snapshots, which no study reads, leave the trials out."""
        return {}

    def on_trial_add(self, tune_controller: object, trial: Trial) -> None:
        self.trials.append(trial)

    def choose_trial_to_run(self, tune_controller: object) -> Trial | None:
        self.trials = [trial for trial in self.trials if not trial.is_finished()]
        waiting = [trial for trial in self.trials if trial.status == Trial.PENDING]
        running = len(self.trials) - len(waiting)
        # The free worker has one slot. The other empty ones belong to the oldest trials.
        starting = max(0, self.slots() - running - 1)
        return waiting[min(starting, len(waiting) - 1)] if waiting else None
