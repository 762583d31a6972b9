"""Where successive halving judges settings, and how many it keeps."""

import math

# Shares of a run's own steps.
RUNGS = (0.25, 0.5, 1.0)
ONE_IN = 3


def kept(settings: int, alone: bool) -> int:
    """Of a contest's settings. If there is no other contest `alone`, a choice must be left."""
    return min(settings, max(2 if alone else 1, math.ceil(settings / ONE_IN)))


def most_at_rungs(settings: int, methods: int) -> list[int]:
    """The most settings that reach each rung, and then the most that get every seed."""
    counts = [settings]
    for _ in RUNGS[:-1]:
        groups = min(methods, counts[-1])  # each rounds up
        counts.append(kept(counts[-1] - groups + 1, methods == 1) + groups - 1 if groups else 0)
    return [*counts, kept(counts[-1], alone=True)]
