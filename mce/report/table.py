"""A table of plain text cells, ready for any format, and the cells that many share."""

from dataclasses import dataclass, field

from mce.report.words import MISSING
from mce.study.results import Results
from mce.study.state import Arm, Trial

STAR = "* Tuned on out-of-domain data, which a real deployment may not have."
DAGGER = "† Needs a group label on the training examples."
INTERVALS = "Accuracy in percent, ± the 95% t interval over seeds."


@dataclass(frozen=True)
class Table:
    """The first `labels` columns hold names, and the rest figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    labels: int = 1

    def without_empty_columns(self) -> "Table":
        keep = [
            column
            for column in range(len(self.header))
            if column < self.labels or any(row[column] not in ("", MISSING) for row in self.rows)
        ]
        header, *rows = [[row[column] for column in keep] for row in (self.header, *self.rows)]
        return Table(self.title, header, rows, self.notes, self.labels)


def ordered_arms(results: Results, task: str) -> list[Arm]:
    arms = [arm for arm in results.state.arms if arm.task == task]
    methods = list(dict.fromkeys(arm.method for arm in arms))
    rules = ["ood_dev", "id_dev", "default"]
    return sorted(arms, key=lambda arm: (methods.index(arm.method), rules.index(arm.rule)))


def footnotes(arms: list[Arm]) -> list[str]:
    return [STAR] * any(a.starred for a in arms) + [DAGGER] * any(a.needs_groups for a in arms)


def mean_cell(
    results: Results, setting: Trial | Arm, split: str, metric: str, form: str, scale: float = 1
) -> str:
    value = results.estimate(setting, split, metric)
    return MISSING if value is None else form.format(scale * value.mean)


def published_cell(arm: Arm, split: str) -> str:
    return f"{100 * arm.published[split]:.2f}" if split in arm.published else MISSING
