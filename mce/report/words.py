"""The old home of these names, until their last users import `mce.report.text`."""

from mce.report.text import SMOKE, count, duration

__all__ = ["SMOKE", "count", "duration"]
