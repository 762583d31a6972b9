"""Which dev split picks a study's settings and winner, if the user has not said."""

import contextlib
from collections.abc import Mapping

from mce.errors import DamagedError
from mce.metrics.base import Metric
from mce.metrics.inferred import INFERRED, SUITED_METRICS
from mce.study.declaration import SingleRun, Study
from mce.study.store import Store
from mce.tasks.source import Source


def tuning_split(
    study: Study, sources: Mapping[str, Source], metric: Metric, store: Store | None
) -> tuple[str, list[str]]:
    """The split, and any warnings."""
    if study.tune_on is not None:
        return study.tune_on, []
    lacking = [each for each in sources.values() if each.overview and "ood_dev" not in each.splits]
    if not lacking:
        return "ood_dev", []
    # What earlier releases took. With Hard splits, `ood_dev` is a weak model's errors.
    former = "ood_dev" if all(source.hard for source in lacking) else "id_dev"
    keeps_best = any(key.endswith("keep_best") for key in study.settings)
    if isinstance(study, SingleRun) and not keeps_best:  # it has nothing to choose
        return former, []
    split = INFERRED if metric in SUITED_METRICS else "id_dev"
    if split != former and store is not None and _tuned_on(study, sources, store) == {former}:
        return former, [
            f"{store.out} has this study tuned on {former}, so it goes on with that. "
            f"For the default of new studies, give --tune-on {split}."
        ]
    return split, []


def _tuned_on(study: Study, sources: Mapping[str, Source], store: Store) -> set[str]:
    """The splits of the stored studies with this name, preset and data."""
    data, found = {source.fingerprint for source in sources.values()}, set()
    for study_id in store.study_ids():
        with contextlib.suppress(DamagedError):
            state = store.study(study_id)
            same_data = {about.data for about in state.tasks.values()} == data
            if same_data and (state.name, state.preset) == (study.name, study.preset):
                found.add(state.tune_on)
    return found
