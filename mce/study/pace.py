"""How long the rest of a study will take, at the pace that this command has kept so far."""

import time

from mce.study.rungs import RUNGS
from mce.study.state import StudyState


class Pace:
    """Work is counted in whole runs. One that halving pauses is the first rung's share of one."""

    def __init__(self) -> None:
        self._made_at = self._began_at = self._counted_at = time.monotonic()
        self._runs = self._early = 0
        self._work_here = 0.0

    def begin(self) -> None:
        """Training starts now. Preparing the data counts as time taken, but sets no pace."""
        self._began_at = time.monotonic()

    def count(self, early: bool, trained_here: bool) -> None:
        """For each training that has ended."""
        self._counted_at = time.monotonic()
        self._runs += 1
        self._early += early
        self._work_here += trained_here * (RUNGS[0] if early else 1)

    @property
    def seconds_taken(self) -> float:
        return time.monotonic() - self._made_at

    def early_left(self, state: StudyState, further: int | None = None) -> int:
        return state.most_early_runs(further) - self._early

    def seconds_left(self, state: StudyState, further: int | None = None) -> float | None:
        """None until a run has ended. `further` is as for `most_runs`."""
        if not self._work_here:
            return None
        early = self.early_left(state, further)
        whole = state.most_runs(further) - self._runs - early
        each = (self._counted_at - self._began_at) / self._work_here
        return max(0.0, each * (whole + RUNGS[0] * early) - (time.monotonic() - self._counted_at))
