"""An audit's findings as a verdict and tables."""

from collections.abc import Mapping

from mce.report import text
from mce.report.table import Table
from mce.study.audit import Finding, Findings
from mce.study.audit.search import FALSE_ALARM
from mce.study.audit.tally import Tally
from mce.study.audit.weak_model import SPLIT, WeakModel
from mce.study.statistics import Estimate

CUES_NAMED, LABELS_COUNTED = 4, 8


def suspects(found: Findings) -> list[Finding]:
    """Those that are seen to fail come first, then unmeasured values. Else they keep their rank."""
    listed = [finding for finding in found.listed if finding.suspect]
    return sorted(listed, key=lambda each: (not each.failures, not each.cue.unmeasured))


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
    if not named:
        best = found.listed[0]
        return (
            f"No single shortcut stands out. The strongest cue is {best.cue.name}: "
            f"{_evidence(best)}. No listed cue is seen to fail in another split or group. {score}"
        )
    subjects = list(dict.fromkeys(finding.cue.subject for finding in named))
    listed = ", ".join(subjects[:CUES_NAMED])
    if len(subjects) > CUES_NAMED:
        listed += f" and {len(subjects) - CUES_NAMED} more"
    return (
        f"Possible shortcut: {listed}. With {named[0].cue.name}, {_evidence(named[0])}. {score} "
        "A cue is a shortcut if it will not hold in use."
    )


def _evidence(finding: Finding) -> str:
    said = f"{_counted(finding.tally)} training examples have the label {finding.label}"
    if finding.failures:
        worst = min(finding.failures, key=lambda each: each.tally.hits / each.tally.having)
        return f"{said}, but {_counted(worst.tally)} in {worst.place}"
    return f"{said}, against {_without(finding.tally)} of the rest"


def cues_table(found: Findings) -> Table:
    rows = [
        [
            f"{rank}. {finding.cue.name}",
            finding.label,
            _standings(finding),
            _counted(finding.tally),
            _share(finding.tally),
            _without(finding.tally),
            points(finding.leaning.strong),
        ]
        for rank, finding in enumerate(found.listed, 1)
    ]
    notes = [
        f"Of {text.count(found.tried, 'cue')} tried on the training data, these are "
        f"{len(rows)} of the {found.beyond_chance:,} that go with a label beyond chance, ranked by "
        "how much they tell about it. With random labels, the chance of listing any is at most "
        f"{FALSE_ALARM:.0%}. Count and share are the label's among examples with the cue, with "
        "a 95% interval.",
        "Leaning is the fall, in points, of the probability that the strong model gives the label "
        f"when {found.removal}. That model was trained beside a weak one, so a plain one may lean "
        "more.",
    ]
    if found.sampled:
        sizes = ", ".join(f"{rows:,} of {split}" for split, rows in found.sampled.items())
        notes.append(f"Counts are from a sample of the rows: {sizes}.")
    header = ["Cue", "Label", "Elsewhere", "Count", "Share", "Without", "Leaning"]
    return Table("Cues that go with a label", header, rows, notes, labels=3)


def places_table(finding: Finding) -> Table:
    places = [("train", finding.tally, ""), *finding.elsewhere]
    rows = [
        [place, standing, _counted(tally), _share(tally), _without(tally)]
        for place, tally, standing in places
    ]
    return Table("", ["In", "It", "Count", "Share", "Without"], rows, labels=2)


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
    if finding.cue.unmeasured:
        found.append("not a measurement")
    if finding.dominant:
        found.append("tells much alone")
    return found


def counts_by_label(finding: Finding) -> str:
    counts = sorted(finding.counts.items(), key=lambda item: -item[1])
    shown = [f"{label}: {count:,}" for label, count in counts[:LABELS_COUNTED]]
    if len(counts) > LABELS_COUNTED:
        shown.append(f"all others: {sum(count for _, count in counts[LABELS_COUNTED:]):,}")
    return " · ".join(shown)


def points(fall: Estimate) -> str:
    mean = f"{round(100 * fall.mean, 1) + 0.0:.1f}"  # adding 0 turns -0.0 into 0.0
    return mean if fall.half_width is None else f"{mean} ± {100 * fall.half_width:.1f}"


def _standings(finding: Finding) -> str:
    """The worst that is known of it."""
    for standing in ("reversed", "weaker", "holds"):
        places = [each.place for each in finding.elsewhere if each.standing == standing]
        if len(places) > 2 or (places and standing == "holds"):
            return f"{standing} in {len(places)} of {len(finding.elsewhere)}"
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
