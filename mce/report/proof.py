"""Shows whether the chosen model still relies on the cue, beside plain training."""

import json

import numpy as np
import scipy
from pydantic import BaseModel

from mce.analysis import ranking
from mce.analysis.results import ID, OOD, Results
from mce.analysis.winner import model_of
from mce.cues.flips import edited_examples, flips
from mce.metrics.standard import accuracy
from mce.model.saved import SavedModel
from mce.report import text
from mce.report.choice import bias_model_name
from mce.report.table import Table, intervals_note, sampled_unit
from mce.store.upgrade import upgrade_cues

# In log odds. Below this, as where a named word is absent, the cue says nothing.
LEAST_EVIDENCE = 0.25


class Edits(BaseModel):
    """Records what editing the cues did to the `models`, which are run ids."""

    format: int = 2
    models: list[str]
    table: Table


def proof_tables(results: Results) -> list[Table]:
    tables = [_agreement_table(results, dataset) for dataset in results.state.datasets]
    stored = _stored_edits(results) if results.state.finished else None
    return [*filter(None, tables), *([stored.table] if stored and stored.table.rows else [])]


def measure_flips(results: Results, device: str | None) -> None:
    """Run both models on edited examples, unless that is stored or no shortcut is named."""
    (dataset, about), *others = results.state.datasets.items()
    choice = ranking.weighed_choice(results, dataset) if about.shortcuts and not others else None
    if choice is None:
        return
    runs = {text.name(c): ranking.best_seed(results, c) for c in (choice.plain, choice.winner)}
    stored, ids, rows = _stored_edits(results), [run.spec.id for run in runs.values()], []
    if stored is not None and stored.models == ids:
        return
    for name, run in runs.items():
        model = SavedModel.build(model_of(results, run), results.store, device)
        if (examples := edited_examples(model)) is None:
            break
        test = scipy.stats.binomtest(flips(model, examples), len(examples[0]))
        low, high = 100 * np.array(test.proportion_ci(method="wilson"))
        rows.append([name, f"{test.n:,}", f"{100 * test.statistic:.1f} ({low:.1f} to {high:.1f})"])
    note = (
        "The named words are deleted, and the named columns get another row's values, in examples "
        "of id_test. Flips are percentages, with Wilson's 95% interval, for the best seed."
    )
    table = Table(
        "Predictions that flip when the shortcut is edited",
        ["Config", "Examples", "Flips"],
        rows,
        [note],
    )
    edits = Edits(models=ids, table=table)
    (results.store.root / "cues").write(f"{results.state.id}.json", edits.model_dump_json())


def _stored_edits(results: Results) -> Edits | None:
    try:
        stored = json.loads((results.store.root / "cues").read(f"{results.state.id}.json") or b"")
        return Edits.model_validate(upgrade_cues(stored))
    except ValueError:
        return None


def _agreement_table(results: Results, dataset: str) -> Table | None:
    choice, reference = ranking.weighed_choice(results, dataset), results.reference(dataset)
    if choice is None or reference is None or ID not in reference.log_q:
        return None
    data = results.store.data(results.state.datasets[dataset].data)
    candidates = [choice.plain, *([] if choice.winner is choice.plain else [choice.winner])]
    header, rows = ["Config"], [[text.distinct_name(c, results.state)] for c in candidates]
    for split in (split for split in (ID, OOD) if split in reference.log_q):
        labels = data.tables(data.require().files)[split].read(["label"])["label"].to_numpy()
        agrees = reference.guesses(split).numpy() == labels
        speaks = np.ptp(reference.evidence(split).numpy(), axis=1) > LEAST_EVIDENCE
        for word, among in (("agrees", speaks & agrees), ("conflicts", speaks & ~agrees)):
            if among.any():
                header.append(
                    f"{text.heading(results.state, dataset, split)} {word} ({among.sum():,})"
                )
                for row, candidate in zip(rows, candidates, strict=True):
                    row.append(
                        text.interval(accuracy, results.accuracy_among(candidate, split, among))
                    )
    notes = [
        f"The cue is {bias_model_name(results, dataset)}. It agrees with an example if it favours "
        "that example's label more than any other. Examples on which it is silent are left out.",
        intervals_note(accuracy, sampled=sampled_unit(results, dataset)),
    ]
    return Table(
        f"Test accuracy where the cue agrees and conflicts, on {dataset}", header, rows, notes
    )
