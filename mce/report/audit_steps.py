"""Says what to do after an audit, as commands that can be pasted."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from mce.analysis.results import Results
from mce.cues import Findings
from mce.cues.cues import Cue
from mce.data.leaks import GIVES_THE_LABEL
from mce.data.options import OF_AN_AUDIT
from mce.report import exports, html
from mce.report.audit_text import suspects
from mce.report.warnings import data_warnings
from mce.tasks import get_task


class Step(NamedTuple):
    purpose: str
    command: str


def removal_steps(
    results: Results, cues: Sequence[Cue], marks: Sequence[pa.Table | None]
) -> list[Step]:
    """Give the command that removes each cue, and write the `marks` that any of them joins."""
    (about,), steps = results.state.datasets.values(), []
    folder = results.store.out / "studies" / results.state.id / "cues"
    for rank, (cue, marked) in enumerate(zip(cues, marks, strict=True), 1):
        added = {"shortcut": cue.flags}
        if marked is not None:
            name = f"cue_{results.state.id.rpartition('-')[2][:4]}_{rank}"
            folder.write(f"{rank}.csv", exports.table_csv(marked.rename_columns({"cue": name})))
            added = {"join": (f"{folder}/{rank}.csv",), "shortcut": (f"column:{name}",)}
        columns = {flag: [*about.columns.get(flag, ()), *added[flag]] for flag in added}
        steps.append(Step(f"To remove cue {rank}, {cue.name}", _command(results, "auto", columns)))
    return steps


def next_steps(results: Results, findings: Findings) -> list[Step]:
    (about,) = results.state.datasets.values()
    steps = [Step("To let mce choose a remedy, with no cue named", _command(results, "auto", {}))]
    columns = _suspect_columns(results, findings)
    kept = [name for name in findings.inputs if name not in columns]
    if columns and kept:
        # A column cannot be given to both flags.
        dropped = {"drop": [*about.columns.get("drop", ()), *columns]}
        command = _command(
            results, "auto", {"input": kept} if "input" in about.columns else dropped
        )
        steps.append(Step("If the suspect columns are leaks, train without them", command))
    return steps


def _command(results: Results, name: str, changes: Mapping[str, Sequence[str]]) -> str:
    state, (about,) = results.state, results.state.datasets.values()
    columns = {flag: values for flag, values in about.columns.items() if flag not in OF_AN_AUDIT}
    if "predictions" in about.columns and "input" not in columns:
        columns["drop"] = [*columns.get("drop", ()), *about.columns["predictions"]]
    flags = ["--task", about.task, *html.data_flags(state, {**columns, **changes})]
    flags += ["--preset", state.preset] * (state.preset != "quick")
    given = {
        key: value for candidate in state.candidates for key, value in candidate.changed.items()
    }
    given = {
        key: given[key] for key in given if key in get_task(about.task).models.Config.model_fields
    }
    if given != {"freeze": True} or state.preset != "quick":
        flags += [part for key, value in given.items() for part in ("--set", f"{key}={value}")]
    return shlex.join(["mce", name, *flags, "--out", str(results.store.out)])


def _suspect_columns(results: Results, findings: Findings) -> list[str]:
    """List every leak, however far down it ranks, so that none is left once these are gone.

    Where a cue is seen to fail in another split, one that is only strong may be the cause.
    """
    named, columns = suspects(findings), findings.dominant_columns
    if any(finding.fails_in_a_split for finding in named):
        named, columns = (
            [finding for finding in named if finding.failures or finding.unmeasured],
            [],
        )
    else:
        leaks = (re.match(f"the column (.*) {GIVES_THE_LABEL}", w) for w in data_warnings(results))
        columns = [*columns, *(leak[1] for leak in leaks if leak)]
    cues = [cue for finding in named for cue in (finding.cue, *finding.echoes)]
    return list(dict.fromkeys([*(cue.column for cue in cues if cue.column is not None), *columns]))
