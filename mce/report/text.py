"""Names and numbers as text."""

import math
from collections.abc import Mapping

from mce.metrics.base import Metric
from mce.metrics.statistics import Estimate
from mce.store.state import Candidate, Paused, StudyState, Trial

MISSING = "–"
SMOKE = "The smoke preset only checks that the code runs: these figures mean nothing."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves AUROC as it is."""
    return text[:1].upper() + text[1:]


def setting_value(value: object) -> str:
    """As the command line takes it."""
    if value is None:
        return "none"
    return f"{value:g}" if isinstance(value, float) else str(value)


def assignments(params: Mapping[str, object]) -> str:
    return " ".join(f"{name}={setting_value(value)}" for name, value in params.items())


def domain(state: StudyState, dataset: str, split: str) -> str:
    """Say what kind of data a split is. With no shifted data, the `ood` splits hold Hard."""
    if split.startswith("id_"):
        return "in domain"
    return "Hard" if is_hard(state, dataset, split) else "out of domain"


def is_hard(state: StudyState, dataset: str, split: str) -> bool:
    return state.datasets[dataset].hard and split in ("ood_dev", "ood_test")


def where(state: StudyState, dataset: str, split: str) -> str:
    """Say the same after a score, as in "81% on Hard"."""
    return "on Hard" if is_hard(state, dataset, split) else domain(state, dataset, split)


def heading(state: StudyState, dataset: str, split: str) -> str:
    """Say the same in a table's header."""
    return "ID" if split.startswith("id_") else "Hard" if is_hard(state, dataset, split) else "OOD"


def split_name(state: StudyState, dataset: str, split: str) -> str:
    return split.replace("ood", "hard") if is_hard(state, dataset, split) else split


def name(setting: Trial | Candidate, marked: bool = True) -> str:
    marks = _marks(setting) if marked and isinstance(setting, Candidate) else ""
    if isinstance(setting, Candidate) and setting.levels:
        return cell_name(setting.levels) + marks
    return f"{setting.method}{marks} {assignments(setting.params)}".strip()


def cell_name(levels: Mapping[str, str]) -> str:
    return " ".join(v if key in ("method", "row") else f"{key}={v}" for key, v in levels.items())


def distinct_name(candidate: Candidate, state: StudyState) -> str:
    """With its rule, where a setting that differs only in its checkpoint has the same name."""
    others = (
        each for each in state.candidates_on(candidate.dataset) if each.runs != candidate.runs
    )
    is_shared = name(candidate) in map(name, others)
    return name(candidate) + (_tuning(candidate, state) if is_shared else "")


def pause(setting: Trial | Candidate) -> str:
    """Empty for a whole run."""
    return f"{setting.share:.0%} of its steps" if isinstance(setting, Paused) else ""


def role(candidate: Candidate, state: StudyState) -> str:
    """A name that is the same in every task, whatever values were chosen there."""
    if candidate.levels:
        return name(candidate)
    return f"{candidate.method}{_marks(candidate)}{_tuning(candidate, state)}"


def _tuning(candidate: Candidate, state: StudyState) -> str:
    rule = split_name(state, candidate.dataset, candidate.rule)
    return "" if rule == "default" else f" tuned on {rule}"


def described(metric: Metric) -> str:
    return metric.title if metric.greater_is_better else f"{metric.title} (lower is better)"


def number(metric: Metric, value: float, sign: str = "", beside: float = 0.0) -> str:
    """A fraction in percent, and anything else to three digits of itself or of one `beside` it."""
    if metric.is_fraction:
        return f"{100 * value:{sign}z.1f}"
    size = abs(beside or value)
    decimals = 2 - math.floor(math.log10(size)) if size else 0
    return f"{value:{sign}.{min(max(decimals, 0), 8)}f}"


def ends(metric: Metric, value: Estimate, sign: str = "") -> str:
    """Of the 95% interval."""
    low, high = (number(metric, end, sign, _size(value)) for end in (value.low, value.high))
    return f"{low} to {high}"


def mean(metric: Metric, value: Estimate, sign: str = "") -> str:
    return number(metric, value.mean, sign, _size(value))


def interval(metric: Metric, value: Estimate | None, sign: str = "", unit: str = "") -> str:
    """`81.2 ± 4.9`, or `98.0 (93.1 to 100.0)` where that would pass what the metric can be."""
    if value is None:
        return MISSING
    middle = mean(metric, value, sign)
    if value.half_width is None:
        return f"{middle}{unit}"
    if value.is_cut:
        return f"{middle}{unit} ({ends(metric, value, sign)})"
    return f"{middle} ± {number(metric, value.half_width, beside=_size(value))}{unit}"


def _size(value: Estimate) -> float:
    return max(abs(value.mean), value.half_width or 0.0)


def _marks(candidate: Candidate) -> str:
    return ("*" if candidate.starred else "") + ("†" if candidate.needs_groups else "")
