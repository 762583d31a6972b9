"""Estimates how long the rest of a study will take, at the pace that this command has kept."""

import time


class Pace:
    """Counts work in whole runs, of which a paused one is a share. `work_left` is what remains."""

    def __init__(self) -> None:
        self._made_at = self._began_at = self._counted_at = time.monotonic()
        self.work_left = self._work_done = self._first_wave = 0.0
        self._slots = 1

    def begin(self, slots: int) -> None:
        """Start anew, with so many runs training at a time."""
        self._slots, self._work_done = slots, 0.0

    def count(self, work: float, seconds: float) -> None:
        """Count a training that this command has ended."""
        self._counted_at = time.monotonic()
        if not self._work_done:  # starting up sets no pace, and the other slots were as busy
            self._began_at, self._first_wave = self._counted_at - seconds, self._slots * work
        self._work_done += work

    @property
    def seconds_taken(self) -> float:
        return time.monotonic() - self._made_at

    def seconds_left(self, work: float | None = None) -> float | None:
        """Estimate the time for this much work, or for all. It is None until a run has ended."""
        if not self._work_done:
            return None
        each = (self._counted_at - self._began_at) / max(self._work_done, self._first_wave)
        work = self.work_left if work is None else work
        return max(0.0, each * work - (time.monotonic() - self._counted_at))
