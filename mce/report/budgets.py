"""What each method got: its share of the search, its choice of checkpoint, and its groups."""

from mce.analysis.results import Results
from mce.report import text
from mce.report.table import Table
from mce.spec import training_key
from mce.store.state import Candidate, Trial

HEADER = ["Method", "Searched", "Checkpoint", "Groups", "Settings tried", "Search runs"]
UNEQUAL = (
    "The budgets differ, so a gain may come from tuning alone. "
    "mce ablate --trials N gives every method the same."
)


def budget_tables(results: Results) -> list[Table]:
    """None for a study in which every method only trains to its last step."""
    state = results.state
    chooses = any(each.settings.get("keep_best") or each.infers_groups for each in state.candidates)
    return (
        [_table(results, dataset) for dataset in state.datasets]
        if state.searches or chooses
        else []
    )


def _table(results: Results, dataset: str) -> Table:
    """A method that lost its search has a row too."""
    state = results.state
    searches = [search for search in state.searches if search.dataset == dataset]
    searched = [trial for search in searches for trial in search.trials]
    rows, tried = [], set()
    tested = [candidate.method for candidate in state.candidates_on(dataset)]
    for method in dict.fromkeys(tested + [trial.method for trial in searched]):
        axes = {k: v for search in searches for k, v in search.spaces.get(method, {}).items()}
        candidates = [each for each in state.candidates_on(dataset) if each.method == method]
        trials = [trial for trial in searched if trial.method == method]
        runs = {
            training_key(run)
            for trial in trials
            for run in trial.runs or list(trial.paused.values())[:1]
        }
        settings = max(1, len(trials))
        if len(axes) > 1 and all(trial.runs for trial in trials):  # evaluation settings are free
            settings = len({training_key(trial.runs[0]) for trial in trials})
        tried.add(settings)
        rows.append(
            [
                method,
                "; ".join(f"{name} {axis}" for name, axis in axes.items()) or "nothing",
                _checkpoints(candidates) if candidates else _checkpoint(trials[0]),
                " or ".join(dict.fromkeys(map(_groups, candidates))) or text.MISSING,
                str(settings),
                str(len(runs)),
            ]
        )
    notes = [UNEQUAL] if len(tried) > 1 and state.finished else []
    return Table(f"What each method got on {dataset}", HEADER, rows, notes, labels=4)


def _checkpoints(candidates: list[Candidate]) -> str:
    """The tuned settings', and the default's if that differs."""
    tuned = dict.fromkeys(_checkpoint(each) for each in candidates if each.rule != "default")
    default = next((_checkpoint(each) for each in candidates if each.rule == "default"), None)
    if default is None or not tuned or list(tuned) == [default]:
        return default or ", ".join(tuned)
    return f"tuned: {', '.join(tuned)}; default: {default}"


def _checkpoint(setting: Trial | Candidate) -> str:
    kept = setting.settings.get("keep_best")
    return f"best {text.setting_value(kept).replace('@', ' on ')}" if kept else "last"


def _groups(candidate: Candidate) -> str:
    if candidate.infers_groups:
        return "inferred"
    return "given" if candidate.needs_groups else "none"
