"""An audit's files: the page, the scores, and a summary from which it is shown again."""

from pydantic import BaseModel

from mce.analysis.results import Results
from mce.cues import Findings
from mce.cues.weak_model import SPLIT
from mce.errors import damaged
from mce.report import audit_text, exports, html
from mce.report.audit_steps import Step, next_steps
from mce.report.table import Table
from mce.report.warnings import data_warnings
from mce.store.records import read_model

SMOKE = (
    "The smoke preset barely trains. The counts are right, but the models' figures mean nothing."
)


class Summary(BaseModel):
    """`studies/ID/audit.json`. Format 1 has no `steps`."""

    format: int = 2
    verdict: str
    tables: list[Table]
    steps: list[Step] = []


def write(results: Results, found: Findings, trains_on_groups: bool) -> Summary:
    out, (run,) = results.store.out, results.runs.values()
    tables = [audit_text.cues_table(found)] if found.listed else []
    summary = Summary(
        verdict=audit_text.verdict(found),
        tables=[*tables, audit_text.weak_table(found.weak, run.metrics[SPLIT])],
        steps=next_steps(results.state, found, trains_on_groups),
    )
    folder = out / "studies" / results.state.id
    folder.write("audit.json", summary.model_dump_json())
    scores, shown = exports.parquet(found.weak.scores), page(results, found, summary)
    for place in (folder, out):
        place.write("scores.parquet", scores)
        place.write("audit.html", shown)
    return summary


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


def page(results: Results, found: Findings, summary: Summary) -> str:
    state = results.state
    (about,) = state.datasets.values()
    warnings = data_warnings(results)
    if state.preset == "smoke":
        warnings.append(SMOKE)
    return html.template("audit.html").render(
        state=state,
        description=about.description,
        warnings=warnings,
        found=found,
        summary=summary,
        words=audit_text,
    )
