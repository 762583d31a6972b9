"""Sets several tasks, or the held-out domains, side by side, as the paper and DomainBed do."""

from mce.analysis import comparisons, ranking
from mce.analysis.effects import mean_across
from mce.analysis.results import ID, OOD, Results
from mce.metrics.standard import accuracy
from mce.report import text
from mce.report.table import Table, best_rows, footnotes, intervals_note, published_cell
from mce.report.text import MISSING
from mce.store.state import Candidate

CHOICE = "the choice"


def wide_tables(results: Results) -> list[Table]:
    state = results.state
    if len(state.families()) == 1:
        return []
    kinds = sorted({text.domain(state, dataset, OOD) for dataset in state.datasets})
    shifted = text.capitalised(" or ".join(kind.replace(" ", "-") for kind in kinds))
    return [_wide_table(results, OOD, shifted), _wide_table(results, ID, "In-domain")]


def finding(results: Results) -> list[str]:
    """Sum up the held-out domains in a sentence."""
    state, metric, rows = results.state, results.objective.metric, _rows(results)
    count = len(state.families())
    if count == 1 or not all(about.holdout for about in state.datasets.values()):
        return []
    means = {
        name: mean_across(results, [*row.values()], OOD)
        for name, row in rows.items()
        if len(row) == count
    }
    known = {name: mean for name, mean in means.items() if mean is not None}
    if not known:
        return []
    name = CHOICE if CHOICE in known else max(known, key=lambda n: metric.signed(known[n].mean))
    score = text.interval(metric, known[name], unit="%" if metric.is_fraction else "")
    subject = "the choices average" if name == CHOICE else f"{name} has the best average,"
    wins, worst = _record(results, rows[name], OOD)
    record = f" That is ahead of the baseline on {wins}, and its worst difference is {worst}."
    return [f"Over the {count} held-out domains, {subject} {score}." + record * bool(wins)]


def _rows(results: Results) -> dict[str, dict[str, Candidate]]:
    """Give each row's candidate on each task or domain. A search's winners make one row."""
    state, rows = results.state, dict[str, dict[str, Candidate]]()
    has_one_winner = len(state.searches) <= len(state.datasets)
    for dataset, about in state.datasets.items():
        chooses = (state.searches or state.calibrated) and has_one_winner
        choice = ranking.choice(results, dataset) if chooses else None
        if choice is not None:
            rows.setdefault(CHOICE, {})[about.family] = choice.winner
        for candidate in state.candidates_on(dataset):
            if candidate.rule == "default" or choice is None:
                rows.setdefault(text.role(candidate, state), {})[about.family] = candidate
    return rows


def _record(results: Results, row: dict[str, Candidate], split: str) -> tuple[str, str]:
    """Say how often the row is ahead of the baseline, and what its worst difference is."""
    metric = results.objective.metric
    versus = [comparisons.versus_baseline(results, candidate, split) for candidate in row.values()]
    if not any(versus):
        return "", ""
    gains = [comparison.gain.mean if comparison else 0.0 for comparison in versus]
    wins = sum(metric.signed(gain) > 0 for gain in gains)
    return f"{wins} of {len(gains)}", text.number(metric, min(gains, key=metric.signed), "+")


def _wide_table(results: Results, split: str, domain: str) -> Table:
    """A cell with seeds missing says how many it has."""
    state, metric, by_row = results.state, results.objective.metric, _rows(results)
    names = {about.family: about.holdout or about.task for about in state.datasets.values()}
    seeds = f" A network has {text.count(len(state.seeds), 'seed')} unless its cell says otherwise."
    seeds *= not all(candidate.exact for candidate in state.candidates)
    notes = [
        f"{intervals_note(metric)}{seeds} Wins and Worst are against the baseline.",
        *footnotes(results, state.candidates),
    ]
    table = Table(f"{domain} test {metric.title}", ["Method"], [[name] for name in by_row], notes)
    for family, name in names.items():
        candidates = [row.get(family) for row in by_row.values()]
        values = [results.estimate(c, split) if c else None for c in candidates]
        table.header.extend([name, "Paper"])
        table.best[name] = best_rows(metric, values)
        for cells, candidate, value in zip(table.rows, candidates, values, strict=True):
            wanted = 1 if candidate and candidate.exact else len(state.seeds)
            few = f" (n = {value.seeds})" if value and value.seeds < wanted else ""
            paper = (
                published_cell(candidate, split) if candidate and metric == accuracy else MISSING
            )
            cells += [text.interval(metric, value) + few, paper]
    means = [
        mean_across(results, list(row.values()), split) if len(row) == len(names) else None
        for row in by_row.values()
    ]
    table.header.extend(["Average", "Wins", "Worst"])
    table.best["Average"] = best_rows(metric, means)
    for cells, row, mean in zip(table.rows, by_row.values(), means, strict=True):
        cells += [text.interval(metric, mean), *_record(results, row, split)]
    return table.without_empty_columns()
