"""Says what a weighed choice gains and costs on dev data, and what it rests on."""

import math
from statistics import fmean

import scipy

from mce.analysis.ranking import weighed_choice
from mce.analysis.results import Results
from mce.analysis.selectors.trade_off import Step, WeighedChoice, cost_metric
from mce.data.sheet import some
from mce.data.splits import FOLDS
from mce.metrics.inferred import INFERRED
from mce.report import text

LEAST_SETTINGS = 4
BIAS_MODELS = {
    "model": "what the weak model learns alone",
    "clusters": "the cluster that an example's features fall in",
    "linear": "what a linear model learns",
}


def reasons(results: Results, choice: WeighedChoice) -> list[str]:
    """Give sentences without their full stops: on the step taken, and on the next one."""
    state, dataset, sentences = results.state, choice.winner.dataset, []
    named, limit = state.datasets[dataset].shortcuts, state.max_id_loss
    if not choice.winner.is_plain:
        allowed = "" if limit in (None, 100) else f", where --max-id-loss allows {limit:g}"
        removal = f"It is trained to ignore {some(named, 4)}. " if named else ""
        sentences.append(
            f"{removal}On dev data it {_trade(results, choice, choice.taken)}{allowed}"
        )
    elif named:
        sentences.append("No method that removes the shortcut is within --max-id-loss")
    if choice.next is not None:
        name, points = (
            text.name(choice.next.candidate, marked=False),
            math.ceil(100 * choice.next.cost),
        )
        sentences.append(
            f"The next step along the trade-off, {name}, {_trade(results, choice, choice.next)}"
        )
        if state.shift_weight < 1 or (limit is not None and points > limit):
            sentences.append(
                f"If you do not trust {bias_model_name(results, dataset)}, "
                f"allow it with --max-id-loss {max(points, 1)}"
            )
    elif not named and any(not c.is_plain for c in state.candidates_on(dataset)):
        sentences.append("No candidate gains more at a higher cost")
    return sentences


def _trade(results: Results, choice: WeighedChoice, step: Step) -> str:
    metric = results.objective.metric
    size = text.number(metric, abs(step.gain)) + " points" * metric.is_fraction
    where = "if the cue fails" if choice.split == INFERRED else f"of {metric.title}"
    if choice.split == "ood_dev":
        where = text.where(results.state, choice.winner.dataset, choice.split)
    cost = f"{100 * step.cost:.1f} points of" if step.cost >= 0.0005 else "no"
    gains = "gains" if step.gain >= 0 else "loses"
    return f"{gains} {size} {where}, and costs {cost} {cost_metric(metric).title} in domain"


def bias_model_name(results: Results, dataset: str) -> str:
    reference, named = results.reference(dataset), results.state.datasets[dataset].shortcuts
    if named or reference is None:
        return some(named, 4) or "the cue"
    return BIAS_MODELS[str(reference.settings.get("view", "model"))]


def guessed_notes(results: Results, dataset: str) -> list[str]:
    """Say how well each shortcut that only some examples mark was inferred for the others."""
    reference = results.reference(dataset)
    summary = reference.summary if reference else {}
    return [
        f"{text.capitalised(name)} is given for {summary[f'marked_{n}']:,.0f} training examples, "
        f"and inferred for the rest. Out of fold, that is right on "
        f"{summary[f'guessed_{n}']:.0%} of them"
        for n, name in enumerate(results.state.datasets[dataset].shortcuts)
        if f"marked_{n}" in summary
    ]


def reference_notes(results: Results, dataset: str) -> list[str]:
    """Say what `inferred` rests on, and how well it agreed with real out-of-domain data."""
    reference, choice = results.reference(dataset), weighed_choice(results, dataset)
    pooled = choice is not None and choice.inside == FOLDS
    notes = ["The choice is by out-of-fold scores on train and id_dev."] * pooled
    if reference is not None and results.state.tune_on == INFERRED and not pooled:
        notes.append(
            f"{INFERRED} rests on {text.count(reference.conflicts, 'conflict')}: the examples that "
            f"the bias model gets wrong, of {len(reference.dev_labels):,} in id_dev."
        )
    return notes + (_agreement(results, dataset) if results.state.tune_on == INFERRED else [])


def _agreement(results: Results, dataset: str) -> list[str]:
    about, choice = results.state.datasets[dataset], weighed_choice(results, dataset)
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
