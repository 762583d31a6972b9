"""An audit's files: the page, the scores, and a summary from which it is shown again."""

from pydantic import BaseModel

from mce.analysis.results import Results
from mce.cues import Failures, Findings
from mce.cues.weak_model import SPLIT
from mce.data.leaks import GIVES_THE_LABEL
from mce.errors import damaged
from mce.report import audit_text, exports, html
from mce.report.audit_steps import Step, next_steps, removal_steps
from mce.report.table import Table
from mce.report.warnings import data_caveats, data_warnings
from mce.store.records import read_model

REMOVALS_PRINTED = 5
SMOKE = (
    "The smoke preset barely trains. The counts are right, but the models' figures mean nothing."
)


class Summary(BaseModel):
    """`studies/ID/audit.json`. Format 1 has no `steps`."""

    format: int = 2
    verdict: str
    tables: list[Table]
    steps: list[Step] = []


def write(results: Results, found: Findings) -> Summary:
    (run,), listed = results.runs.values(), found.listed
    tables = [audit_text.cues_table(found)] if listed else []
    removals = removal_steps(results, [f.cue for f in listed], [f.marks for f in listed])
    by_cue = {finding.cue: step for finding, step in zip(listed, removals, strict=True)}
    first = dict.fromkeys(by_cue[finding.cue] for finding in (*audit_text.suspects(found), *listed))
    leaks = [caveat for caveat in data_caveats(results) if GIVES_THE_LABEL in caveat]
    summary = Summary(
        verdict=audit_text.verdict(found) + f" Caution: {'; '.join(leaks)}." * bool(leaks),
        tables=[*tables, audit_text.weak_table(found.weak, run.metrics[SPLIT])],
        steps=[*list(first)[:REMOVALS_PRINTED], *next_steps(results, found)],
    )
    scores = exports.parquet(found.weak.scores)
    for place in (results.store.out / "studies" / results.state.id, results.store.out):
        place.write("scores.parquet", scores)
    return _write_page(results, "audit.html", summary, found=found, removals=removals)


def write_failures(results: Results, found: Failures) -> Summary:
    removals = removal_steps(results, [failure.cue for failure in found.listed], found.marks)
    summary = Summary(
        verdict=audit_text.failures_verdict(found),
        tables=[audit_text.failures_table(found)] if found.listed else [],
        steps=removals[:REMOVALS_PRINTED],
    )
    return _write_page(results, "failures.html", summary, found=found, removals=removals)


def read_summary(results: Results) -> Summary | None:
    """None unless the study is an audit."""
    folder = results.store.out / "studies" / results.state.id
    summary = read_model(folder, "audit.json", Summary)
    if summary is None and (folder.exists("audit.json") or folder.exists("audit.html")):
        raise damaged(folder / "audit.json")
    return summary


def next_text(summary: Summary) -> str:
    """For the terminal. A command has a line to itself."""
    return "\n".join(f"\n{step.purpose}:\n{step.command}" for step in summary.steps)


def fragment(summary: Summary) -> str:
    """For a notebook."""
    return html.template("audit_fragment.html").render(
        verdicts=[summary.verdict], warnings=[], tables=summary.tables, steps=summary.steps
    )


def _write_page(results: Results, template: str, summary: Summary, **values: object) -> Summary:
    state, out = results.state, results.store.out
    (about,), folder = state.datasets.values(), out / "studies" / state.id
    warnings = data_warnings(results) + [SMOKE] * (state.preset == "smoke" and bool(results.runs))
    shared = {"state": state, "description": about.description, "warnings": warnings}
    page = html.template(template).render(summary=summary, words=audit_text, **shared, **values)
    folder.write("audit.json", summary.model_dump_json())
    for place in (folder, out):
        place.write("audit.html", page)
    return summary
