"""How long the rest of a study will take, at the pace that this command has kept so far."""

import time

from mce.study.rungs import RUNGS
from mce.study.state import StudyState


class Pace:
    """Work is counted in whole runs. One that halving pauses is the first rung's share of one."""

    def __init__(self) -> None:
        self._made_at = self._began_at = self._counted_at = time.monotonic()
        self._runs = self._early = 0
        self._work_here = self._first_wave = 0.0
        self._places = 1

    def begin(self, places: int) -> None:
        """So many runs will train at a time."""
        self._places = places

    def count(self, early: bool, seconds: float | None) -> None:
        """For each training that has ended. It has `seconds` if this command trained it."""
        self._runs += 1
        self._early += early
        if seconds is None:
            return
        work, self._counted_at = RUNGS[0] if early else 1, time.monotonic()
        if not self._work_here:  # starting up sets no pace, and the other places were as busy
            self._began_at, self._first_wave = self._counted_at - seconds, self._places * work
        self._work_here += work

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
        each = (self._counted_at - self._began_at) / max(self._work_here, self._first_wave)
        return max(0.0, each * (whole + RUNGS[0] * early) - (time.monotonic() - self._counted_at))
