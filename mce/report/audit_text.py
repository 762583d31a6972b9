"""An audit's findings as a verdict and tables."""

from collections.abc import Iterable, Mapping

import numpy as np

from mce.cues import Failures, Finding, Findings
from mce.cues.places import Elsewhere
from mce.cues.search import FALSE_ALARM
from mce.cues.tally import Tally
from mce.cues.weak_model import SPLIT, WeakModel
from mce.metrics.statistics import Estimate
from mce.report import text
from mce.report.table import Table

CUES_NAMED, LABELS_COUNTED = 4, 8


def suspects(found: Findings) -> list[Finding]:
    """Those that fail in another split come first, and a set of words after single ones."""
    listed = [finding for finding in found.listed if finding.suspect]
    return sorted(
        listed, key=lambda finding: (not finding.fails_in_a_split, bool(finding.cue.members))
    )


def verdict(found: Findings) -> str:
    score = (
        f"The weak model is right on {found.weak.accuracy:.0%} of held-out examples, where the "
        f"commonest label gives {found.weak.commonest:.0%}."
    )
    if not found.listed:
        return (
            f"No single shortcut stands out: of {text.count(found.tried, 'cue')} tried, none goes "
            f"with a label more than chance allows. {score}"
        )
    named = suspects(found)
    if named:
        cues = [finding.cue for finding in named]
        cues += [echo for finding in named for echo in finding.echoes]
        opening = f"Possible shortcut: {_some(cue.subject for cue in cues)}."
    else:
        named = found.listed
        subjects = _some(finding.cue.subject for finding in named)
        opening = f"No single shortcut stands out, but the label goes with {subjects}."
    return (
        f"{opening} {_evidence(named[0])} {score} A cue is a shortcut if it will not hold in use."
    )


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    shown, more = ", ".join(distinct[:CUES_NAMED]), len(distinct) - CUES_NAMED
    return f"{shown} and {more} more" if more > 0 else shown


def _evidence(finding: Finding) -> str:
    def shares(tally: Tally) -> str:
        return f"{tally.hits / tally.having:.0%}, against {_without(tally)} of the rest"

    def gap(tally: Tally) -> float:
        return tally.hits / tally.having - tally.others / tally.lacking

    said = (
        f"Of the training examples with {finding.cue.name}, {_counted(finding.tally)} have the "
        f"label {finding.label} ({shares(finding.tally)})."
    )
    if not finding.failures:
        return said
    worst = min(finding.failures, key=lambda each: (each.is_group, gap(each.tally)))
    return f"{said} In {worst.place}, {_counted(worst.tally)} do ({shares(worst.tally)})."


def cues_table(found: Findings) -> Table:
    rows = [
        [
            f"{rank}. {title(finding)}",
            finding.label,
            _standings(finding.elsewhere),
            _standings(finding.in_tests),
            _counted(finding.tally),
            _share(finding.tally),
            _without(finding.tally),
            points(finding.leaning.strong) if finding.leaning else text.MISSING,
        ]
        for rank, finding in enumerate(found.listed, 1)
    ]
    notes = [
        f"Of {text.count(found.tried, 'cue')} tried on the training data, {found.beyond_chance:,} "
        "went with a label beyond chance. The best are ranked here by how much they tell about it. "
        f"With random labels, the chance of listing any is at most {FALSE_ALARM:.0%}.",
        "Count and Share are the label's among examples with the cue, with a 95% interval, and "
        "Without is its share among the rest. The test splits are only shown: the ranking, "
        "the verdict and the commands do not depend on them.",
        "Leaning is the fall, in points, of the probability that the strong model gives the label "
        f"when {found.removal}. That model was trained beside a weak one, so a plain one may lean "
        "more.",
    ]
    if any(finding.echoes for finding in found.listed):
        notes.append("An echo is another column that says the same. It is swapped with its cue.")
    if found.sampled:
        sizes = ", ".join(f"{rows:,} of {split}" for split, rows in found.sampled.items())
        notes.append(f"Counts are from a sample of the rows: {sizes}.")
    header = [
        "Cue",
        "Label",
        "Dev and groups",
        "Test splits",
        "Count",
        "Share",
        "Without",
        "Leaning",
    ]
    return Table("Cues that go with a label", header, rows, notes, labels=4)


def failures_verdict(found: Failures) -> str:
    overall = f"The model is right on {found.right.mean():.0%} of {len(found.right):,} rows."
    if not found.listed:
        return f"{overall} Of {text.count(found.tried, 'cue')} tried, none goes with its errors."
    cue, toward, _, conflicts = found.listed[0]
    where = f"with {cue.name}"
    if toward is not None:
        where = f"that conflict with {cue.name}, which draws it toward {found.labels[toward]}"
    return (
        f"{overall} Its errors go with {_some(failure.cue.subject for failure in found.listed)}. "
        f"It is right on {found.right[conflicts].mean():.0%} of the {conflicts.sum():,} rows "
        f"{where}."
    )


def failures_table(found: Failures) -> Table:
    def right(rows: np.ndarray) -> str:
        return _share(Tally(int(found.right[rows].sum()), int(rows.sum()), 0, 0))

    rows = [
        [
            f"{rank}. {cue.name}",
            "errors" if toward is None else found.labels[toward],
            f"{conflicts.sum():,}",
            right(conflicts),
            right(~conflicts),
            f"{excess:,.0f}",
        ]
        for rank, (cue, toward, excess, conflicts) in enumerate(found.listed, 1)
    ]
    note = (
        "A cue conflicts with a row that has it and another label, or that lacks it and has its "
        "label. A slice, which draws errors of any kind, has its own rows as conflicts. Excess "
        "counts the errors there beyond the model's usual rate for each label, and ranks the cues. "
        f"Of {text.count(found.tried, 'cue')} tried, the chance of listing any "
        f"by luck is about {FALSE_ALARM:.0%}."
    )
    header = ["Cue", "Draws toward", "Conflicts", "Right there", "Right elsewhere", "Excess"]
    return Table("Where the model fails", header, rows, [note], labels=2)


def title(finding: Finding) -> str:
    if not finding.echoes:
        return finding.cue.name
    echoes = "1 echo" if len(finding.echoes) == 1 else f"{len(finding.echoes)} echoes"
    return f"{finding.cue.name}, with {echoes}"


def places_table(finding: Finding) -> Table:
    places = [("train", finding.tally, "")]
    places += [
        (each.place, each.tally, each.standing) for each in (*finding.elsewhere, *finding.in_tests)
    ]
    rows = [
        [place, standing, _counted(tally), _share(tally), _without(tally)]
        for place, tally, standing in places
    ]
    return Table("", ["Where", "The cue", "Count", "Share", "Without"], rows, labels=2)


def weak_table(weak: WeakModel, metrics: Mapping[str, float]) -> Table:
    accuracies = {
        "The commonest label": weak.commonest,
        "The weak (low-capacity) model": weak.accuracy,
        "The strong (high-capacity) model": metrics["accuracy"],
        "Both together": metrics["ensemble_accuracy"],
    }
    return Table(
        "How much a weak model explains",
        ["Predictor", "Accuracy (%)"],
        [[name, f"{100 * value:.1f}"] for name, value in accuracies.items()],
        [
            f"On {SPLIT}. The weak model removes {weak.explained:.0%} of the uncertainty (entropy) "
            "about the label."
        ],
    )


def reasons(finding: Finding) -> list[str]:
    """Why a cue is a possible shortcut."""
    found = [f"{each.standing} in {each.place}" for each in finding.failures]
    if finding.unmeasured:
        found.append("not a measurement")
    if finding.dominant:
        found.append("tells much alone")
    return found


def counts_by_label(finding: Finding) -> str:
    counts = sorted(finding.counts.items(), key=lambda item: -item[1])
    shown = [f"{count:,} labelled {label}" for label, count in counts[:LABELS_COUNTED]]
    if len(counts) > LABELS_COUNTED:
        shown.append(f"{sum(count for _, count in counts[LABELS_COUNTED:]):,} with other labels")
    return ", ".join(shown)


def points(fall: Estimate) -> str:
    mean = f"{round(100 * fall.mean, 1) + 0.0:.1f}"  # adding 0 turns -0.0 into 0.0
    return mean if fall.half_width is None else f"{mean} ± {100 * fall.half_width:.1f}"


def _standings(results: Iterable[Elsewhere]) -> str:
    """The worst that is known of it."""
    tested = [each for each in results if each.tally.having and each.tally.lacking]
    for standing in ("reversed", "weaker", "holds"):
        places = [each.place for each in tested if each.standing == standing]
        if len(places) > 2 or (places and standing == "holds"):
            return f"{standing} in {len(places)} of {len(tested)}"
        if places:
            return f"{standing} in {', '.join(places)}"
    return "unclear"


def _counted(tally: Tally) -> str:
    return f"{tally.hits:,} of {tally.having:,}"


def _share(tally: Tally) -> str:
    if not tally.having:
        return text.MISSING
    low, high = tally.interval()
    return f"{tally.hits / tally.having:.0%} ({100 * low:.0f}–{100 * high:.0f})"


def _without(tally: Tally) -> str:
    return f"{tally.others / tally.lacking:.0%}" if tally.lacking else text.MISSING
