"""Why a study with a price chose what it did, and what the choice rests on."""

from statistics import fmean

import scipy

from mce.analysis.ranking import limited_choice
from mce.analysis.results import Results
from mce.analysis.selectors.cost_limit import (
    CLEAR,
    LEAST_MISTAKES,
    Challenge,
    LimitedChoice,
    cost_metric,
)
from mce.cues.reliance import stored_reliance
from mce.metrics.inferred import INFERRED, MODELLED
from mce.report import text
from mce.report.table import Table

LEAST_SETTINGS = 4


def reason(results: Results, choice: LimitedChoice) -> str:
    """A sentence without its full stop, or nothing if there was no remedy to weigh."""
    challenge = choice.challenge
    if challenge is None:
        return ""
    most = results.state.max_id_loss
    name = text.name(challenge.candidate, marked=False)
    if challenge.objection is None:
        return f"It is {_lead(results, choice, challenge)}, and {_cost(results, challenge)}"
    if challenge.objection == "costly":
        return (
            f"The best remedy, {name}, loses {100 * challenge.loss:.1f} points on id_dev, "
            f"and --max-id-loss allows {most:g}"
        )
    if challenge.objection == "no other signal":
        return (
            f"Where the weak model is wrong, the best remedy, {name}, does no better than a "
            "guess. So what the weak model sees may be the real signal"
        )
    if challenge.gain <= 0:
        return f"The best remedy, {name}, is no better on {_split(results, choice)}"
    lead = _lead(results, choice, challenge)
    if challenge.confidence >= CLEAR:
        return f"The best remedy, {name}, is {lead}, but tuning plain training gains as much"
    return f"The best remedy, {name}, is only {lead}, where it takes {CLEAR:.0%}"


def _lead(results: Results, choice: LimitedChoice, challenge: Challenge) -> str:
    metric = results.objective.metric
    size = text.number(metric, challenge.gain) + (" points" if metric.is_fraction else "")
    sure = f"{min(challenge.confidence, 0.99):.0%} sure to be better"
    return f"{size} ahead on {_split(results, choice)} ({sure})"


def _split(results: Results, choice: LimitedChoice) -> str:
    return text.split_name(results.state, choice.winner.dataset, choice.split)


def _cost(results: Results, challenge: Challenge) -> str:
    """In the metric of the price, which under `worst-group` is not that of the verdict."""
    most, metric = results.state.max_id_loss, cost_metric(results.objective.metric)
    if challenge.loss < 0.0005:
        return f"loses no {metric.title} on id_dev"
    limit = "" if most == 100 else f", where --max-id-loss allows {most:g}"
    return f"loses {100 * challenge.loss:.1f} points of {metric.title} on id_dev{limit}"


def dropped_cues(results: Results, choice: LimitedChoice) -> str:
    """What the chosen remedy no longer relies on, as a sentence without its full stop."""
    if choice.winner is choice.plain:
        return ""
    stored = stored_reliance(results.store, results.state.id)
    if stored is not None:
        less = [
            f"{each.cue} (from {100 * each.plain:.0f} to {100 * each.chosen:z.0f} points)"
            for each in stored.cues
            if each.less and each.plain > 0.01
        ]
        if less:
            return f"It leans less than plain training on {', and on '.join(less)}"
    plain, chosen = (
        results.values(each, INFERRED, "conflict_accuracy").values()
        for each in (choice.plain, choice.winner)
    )
    sentences = []
    if stored is not None and stored.cues:
        sentences.append("It does not measurably lean less on any cue that the audit can name")
    if plain and chosen and choice.split == INFERRED:
        sentences.append(
            f"Where the weak model is wrong it is right on {fmean(chosen):.0%} of id_dev, "
            f"and plain training on {fmean(plain):.0%}"
        )
    return ". ".join(sentences)


def cue_tables(results: Results) -> list[Table]:
    stored = stored_reliance(results.store, results.state.id)
    if stored is None or not stored.cues or not results.state.finished:
        return []
    rows = [
        [
            each.cue,
            each.label,
            str(each.rows),
            f"{100 * each.plain:z.1f}",
            f"{100 * each.chosen:z.1f}",
        ]
        for each in stored.cues
    ]
    note = (
        "By how many points the label's probability falls when the cue is taken away. "
        "mce audit shows each cue's counts and examples."
    )
    header = ["Cue", "Goes with", "Examples tried", "Plain training", "Chosen model"]
    return [Table("Leaning on the cues that give the label away", header, rows, [note], labels=2)]


def reference_notes(results: Results, dataset: str) -> list[str]:
    """What `inferred` rests on, and how well it agreed with real out-of-domain data."""
    reference = results.reference(dataset)
    if reference is None:
        return []
    layer = "" if reference.layer is None else f" (on low_layer={reference.layer})"
    notes = [
        f"{INFERRED} rests on {text.count(reference.conflicts, 'conflict')}: the examples that "
        f"the weak model{layer} gets wrong, of {len(reference.id_dev):,} in id_dev."
    ]
    choice = limited_choice(results, dataset)
    if choice is not None and choice.split == MODELLED:
        notes.append(
            f"Plain training misses under {LEAST_MISTAKES} of them, which leaves nothing to count. "
            f"So the choice is by {MODELLED}, an estimate from every example's margin. "
            "It cannot judge the settings of training itself, so those keep their defaults."
        )
    return notes + _agreement(results, dataset)


def _agreement(results: Results, dataset: str) -> list[str]:
    about, choice = results.state.datasets[dataset], limited_choice(results, dataset)
    if about.hard or "ood_dev" not in about.dev_splits or choice is None:
        return []
    tried = [t for s in results.state.searches if s.dataset == dataset for t in s.trials]
    settings = tried or results.state.candidates_on(dataset)
    scores = [
        [results.values(each, s).values() for s in (choice.split, "ood_dev")] for each in settings
    ]
    pairs = [(fmean(ours), fmean(real)) for ours, real in scores if ours and real]
    estimated, real = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    if len(pairs) < LEAST_SETTINGS or len(set(estimated)) == 1 or len(set(real)) == 1:
        return []
    correlation = scipy.stats.spearmanr(estimated, real).statistic
    regret = max(real) - max(pairs, key=lambda pair: pair[0])[1]
    return [
        f"Over {len(pairs)} settings, the rank correlation of {choice.split} with ood_dev is "
        f"{correlation:.2f}. On ood_dev, its best is {100 * regret:.1f} points behind the best."
    ]
