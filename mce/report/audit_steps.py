"""What to do after an audit, as commands that can be pasted."""

import shlex
from typing import NamedTuple

from mce.cues import Findings
from mce.report import html
from mce.report.audit_text import suspects
from mce.store.state import StudyState


class Step(NamedTuple):
    purpose: str
    command: str


def next_steps(state: StudyState, found: Findings, trains_on_groups: bool) -> list[Step]:
    ((task, about),) = state.datasets.items()
    methods = ["mce", "class-balanced", "jtt", "lff", "xrm"]
    if trains_on_groups:
        methods += ["group-dro", "dfr"]

    def ablate(given: dict[str, list[str]], *more: str) -> str:
        flags = ["--task", task, *html.data_flags(state, given), "--method", *methods, *more]
        return shlex.join(["mce", "ablate", *flags])

    purpose = "Compare remedies with plain training"
    if state.data_given and not (state.data or state.data_by_split):
        purpose += ", with your data saved as a file in place of YOUR_DATA"
    steps = [Step(purpose, ablate(about.columns))]

    columns = _suspect_columns(found)
    kept = [name for name in found.inputs if name not in columns]
    if columns and kept:
        # A column cannot be given to both flags.
        if "input" in about.columns:
            changed = {"input": kept}
        else:
            changed = {"drop": [*about.columns.get("drop", ()), *columns]}
        without = about.columns | changed
        purpose = "If you would not trust the suspect columns in use, do the same without them"
        steps.append(Step(purpose, ablate(without, "--out", "results/without-suspects")))
    return steps


def _suspect_columns(found: Findings) -> list[str]:
    """Where a cue is seen to fail in another split, one that is only strong may be the cause."""
    named = suspects(found)
    if any(finding.fails_in_a_split for finding in named):
        named = [finding for finding in named if finding.failures or finding.unmeasured]
    cues = [cue for finding in named for cue in (finding.cue, *finding.echoes)]
    return list(dict.fromkeys(cue.column for cue in cues if cue.column is not None))
