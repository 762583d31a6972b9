"""A table of plain text cells, ready for any format, and the cells that many share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from mce.analysis.results import ID, Results
from mce.metrics.base import Metric
from mce.metrics.statistics import Estimate
from mce.report import text
from mce.report.text import MISSING
from mce.store.state import Candidate, Trial

STAR = "* Tuned on out-of-domain data, which a real deployment may not have."
STAR_ON_HARD = "* Tuned on Hard."
DAGGER = "† Needs a group label on the training examples."


@dataclass(frozen=True)
class Table:
    """The first `labels` columns hold names, and the rest figures.

    By column, `best` has the rows to set in bold, and `terse` has cells without sentences.
    """

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    labels: int = 1
    best: dict[str, list[int]] = field(default_factory=dict)
    terse: dict[str, list[str]] = field(default_factory=dict)

    def without_empty_columns(self) -> "Table":
        keep = [
            column
            for column in range(len(self.header))
            if column < self.labels or any(row[column] not in ("", MISSING) for row in self.rows)
        ]
        header, *rows = [[row[column] for column in keep] for row in (self.header, *self.rows)]
        return replace(self, header=header, rows=rows)


def best_rows(metric: Metric, values: Sequence[Estimate | None]) -> list[int]:
    """List the rows whose mean is the best, as far as it is shown."""
    shown = {row: metric.signed(float(text.mean(metric, v))) for row, v in enumerate(values) if v}
    return [row for row in shown if shown[row] == max(shown.values()) and len(shown) > 1]


def footnotes(results: Results, candidates: list[Candidate]) -> list[str]:
    hard = {results.state.datasets[each.dataset].hard for each in candidates if each.starred}
    notes = [STAR_ON_HARD if is_hard else STAR for is_hard in sorted(hard)]
    if any(candidate.needs_groups for candidate in candidates):
        notes.append(DAGGER)
    return notes


def intervals_note(*shown: Metric, sampled: str = "examples") -> str:
    """How to read the cells of these metrics."""
    fractions = list(dict.fromkeys(metric.title for metric in shown if metric.is_fraction))
    if not fractions:
        note = "Means"
    elif len(fractions) == 1:
        note = f"{text.capitalised(fractions[0])} in percent"
    else:
        note = "Fractions in percent"
    note += f", ± the 95% interval over seeds and test {sampled}."
    lower = dict.fromkeys(metric.title for metric in shown if not metric.greater_is_better)
    return f"{note} Lower is better for {' and '.join(lower)}." if lower else note


def sampled_unit(results: Results, dataset: str) -> str:
    """Name what the task's intervals resample."""
    return "subjects" if results.subject_count(dataset, ID) else "examples"


def interval_cell(results: Results, candidate: Candidate, split: str, metric: Metric) -> str:
    return text.interval(metric, results.estimate(candidate, split, metric))


def mean_cell(
    results: Results, setting: Trial | Candidate, split: str, name: str, form: str, scale: float = 1
) -> str:
    """Of a diagnostic."""
    values = results.values(setting, split, name).values()
    return form.format(scale * fmean(values)) if values else MISSING


def published_cell(candidate: Candidate, split: str) -> str:
    return f"{100 * candidate.published[split]:.2f}" if split in candidate.published else MISSING
