"""What a study found, in sentences."""

from mce.report.words import verdicts
from mce.study.results import Results


def verdict_text(results: Results) -> str:
    """A line for each task."""
    return "\n".join(verdicts(results))
