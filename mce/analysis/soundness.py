"""Finds the tested runs that must not become a report or a model: damaged ones, and broken ones."""

import numpy as np

from mce.analysis import ranking
from mce.analysis.results import Results
from mce.analysis.winner import weights_of
from mce.errors import DamagedError
from mce.metrics.collapse import is_worse_than_chance
from mce.store.layout import Store
from mce.store.records import Run
from mce.store.scorer import read_outputs


def damaged_runs(results: Results) -> list[Run]:
    """Read the outputs and weights that a report and a model will, and list the runs that fail."""
    state, damaged = results.state, []
    for candidate in state.candidates:
        runs = results.resampled_runs(candidate)
        has_interval = candidate.exact or len(runs) > 1
        are_read = has_interval or state.calibrated or results.reference(candidate.dataset)
        for run in runs if are_read else ():
            try:
                read_outputs(results.store.run_folder(run.spec.key), run)
            except DamagedError:
                damaged.append(run)
    if damaged or len(state.datasets) > 1 or (best := ranking.winner(results)) is None:
        return damaged
    choice = ranking.weighed_choice(results, next(iter(state.datasets)))
    plain = [ranking.best_seed(results, choice.plain)] if choice else []
    for run in (*(ranking.averaged_runs(results) or [best]), *plain):
        try:
            weights_of(results, run)
        except DamagedError:
            damaged.append(run)
    return damaged


def worse_than_chance(store: Store, run: Run) -> str | None:
    """Give the cause for failing a run that ranks dev examples backwards."""
    auroc = run.metrics.get("id_dev", {}).get("auroc", 0.5)
    if auroc >= 0.5:
        return None
    data = store.data(run.spec.data)
    labels = data.tables(data.require().files)["id_dev"].read(["label"])["label"]
    if not is_worse_than_chance(auroc, np.bincount(labels.to_numpy()).tolist()):
        return None
    return (
        f"It is clearly worse than chance on id_dev (AUROC {auroc:.2f}). Check that the labels "
        "mean the same in every split, train for longer, or try --method none."
    )
