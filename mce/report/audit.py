"""An audit as a verdict, tables and one page."""

import shlex

from pydantic import BaseModel

from mce.errors import damaged
from mce.report import exports, html, text
from mce.report.table import Table
from mce.study.audit import LISTED, NAMED, SPLIT, Findings
from mce.study.records import read_model
from mce.study.results import Results

CLUES_LISTED, CLUES_NAMED = 15, 4


class Summary(BaseModel):
    """`studies/ID/audit.json`, from which an audit's result is shown again."""

    format: int = 1
    verdict: str
    tables: list[Table]


def write(results: Results, found: Findings) -> Summary:
    out = results.store.out
    summary = Summary(verdict=verdict(found), tables=audit_tables(results, found))
    folder = out / "studies" / results.state.id
    folder.write("audit.json", summary.model_dump_json())
    scores, shown = exports.parquet(found.scores), page(results, found)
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


def fragment(summary: Summary) -> str:
    """For a notebook."""
    template = html.template("fragment.html")
    return template.render(verdicts=[summary.verdict], warnings=[], tables=summary.tables)


def verdict(found: Findings) -> str:
    score = (
        f"The low-capacity model is right on {found.accuracy:.0%} of held-out examples, where the "
        f"commonest label gives {found.commonest:.0%}."
    )
    named = [clue.name for clue in found.clues if clue.named]
    if not named:
        return f"No single shortcut stands out. {score}"
    listed = ", ".join(named[:CLUES_NAMED])
    if len(named) > CLUES_NAMED:
        listed += f" and {len(named) - CLUES_NAMED} more"
    return f"Possible shortcut: {listed}. {score} It is a shortcut if it will not hold in use."


def audit_tables(results: Results, found: Findings) -> list[Table]:
    (run,) = results.runs.values()
    metrics = run.metrics[SPLIT]
    accuracies = {
        "The commonest label": found.commonest,
        "The low-capacity model": found.accuracy,
        "The high-capacity model, which MCE keeps": metrics["accuracy"],
        "Both together": metrics["ensemble_accuracy"],
    }
    explained = Table(
        "How much a weak model explains",
        ["Predictor", "Accuracy (%)"],
        [[name, f"{100 * value:.1f}"] for name, value in accuracies.items()],
        [
            f"On {SPLIT}; the first two on {found.examples:,} of its examples. The low-capacity "
            f"model removes {found.explained:.0%} of the uncertainty (entropy) about the label."
        ],
    )
    uses = Table(
        "What it uses",
        ["Clue", "Most helps", "Worth (nats)"],
        [
            [clue.name, clue.helps, f"{clue.worth:.3f} ± {1.96 * clue.error:.3f}"]
            for clue in found.clues[:CLUES_LISTED]
        ],
        [
            "Worth is the rise in its mean loss when the clue is taken away, with a 95% interval "
            f"over examples. A clue is listed from {LISTED:g} standard errors, and named from "
            f"{NAMED} nats. Clues that say the same thing share their worth."
        ],
        labels=2,
    )
    return [explained, uses] if found.clues else [explained]


def page(results: Results, found: Findings) -> str:
    state = results.state
    ((task, about),) = state.tasks.items()
    methods = ["mce", "class-balanced", "jtt", "lff"]
    if len(about.group_names) > len(found.scores["label"].unique()):
        methods += ["group-dro", "dfr"]
    warnings = [note for note in results.data_notes(task) if note.startswith("Warning")]
    if state.preset == "smoke":
        warnings.append(text.SMOKE)
    command = ["mce", "ablate", "--task", task, *html.data_flags(state), "--method", *methods]
    return html.template("audit.html").render(
        state=state,
        description=about.description,
        verdict=verdict(found),
        warnings=warnings,
        tables=audit_tables(results, found),
        galleries={
            "Examples that it finds easiest": (
                "The label, and the probability that the low-capacity model gives it.",
                found.easiest,
            ),
            "Examples that contradict it": (
                "Here any shortcut misleads, or the label is wrong.",
                found.contradicting,
            ),
        },
        command=shlex.join(command),
    )
