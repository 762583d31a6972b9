"""Learning curves averaged over seeds."""

from collections.abc import Iterable

import numpy as np

Curve = list[dict[str, float]]


def average_curves(curves: Iterable[Curve]) -> Curve:
    """For each step: how many seeds reached it, and each value's mean and `_std` over them."""
    by_step: dict[int, Curve] = {}
    for curve in curves:
        for point in curve:
            by_step.setdefault(int(point["step"]), []).append(point)
    averaged = []
    for step, points in sorted(by_step.items()):
        row: dict[str, float] = {"step": step, "seeds": len(points)}
        for name in sorted(set.intersection(*map(set, points)) - {"step"}):
            values = [point[name] for point in points]
            row[name] = float(np.mean(values))
            if len(values) > 1:
                row[f"{name}_std"] = float(np.std(values, ddof=1))
        averaged.append(row)
    return averaged
