"""Where each study's winning model lies: in `studies/ID/model`, and the latest also in `model`."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence

import torch

from mce.analysis import ranking
from mce.analysis.results import Results
from mce.data.splits import FOLDS
from mce.errors import DamagedError, InputError
from mce.metrics.scoring import adjusted
from mce.metrics.standard import accuracy
from mce.model.files import ModelCard, ModelFiles, read_card
from mce.spec import RunSpec
from mce.storage import Folder
from mce.store.data import StoredData
from mce.store.features import WEIGHTS
from mce.store.layout import Store
from mce.store.records import Run, checksum
from mce.store.scorer import read_outputs
from mce.tasks import get_task
from mce.tasks.own.task import OwnModels
from mce.training.averaged import join_weights
from mce.training.calibration import Calibration
from mce.training.fitted import with_evaluation


def own_folder(out: Folder, study: str) -> Folder:
    return out / "studies" / study / "model"


def find_model(location: Folder, study: str | None = None) -> tuple[ModelFiles, Store]:
    """A saved model, or its copy if it is damaged, and its store, which may not be there."""
    if study is not None:
        store = Store(location)
        study = store.study_id(study)
        saved = ModelFiles.if_whole(own_folder(location, study))
        return saved or study_model(Results.read(store, study)), store

    folder = location if location.exists("model.json") else location / "model"
    in_studies = folder.parent.parent.path.endswith("/studies")
    store = Store(folder.parent.parent.parent if in_studies else folder.parent)
    card = read_card(folder)
    if card is None:
        raise InputError(
            f"There is no model in {location}. Give a finished study's --out. If this is one, "
            "run the study's command again."
        )
    try:
        return ModelFiles.read(folder, card), store
    except DamagedError:
        copy = ModelFiles.if_whole(own_folder(store.out, card.study)) if card.study else None
        if copy is None:
            raise
        return copy, store


def study_model(results: Results) -> ModelFiles:
    """The winner as it was saved, or else as the store has it."""
    tasks = list(results.state.datasets)
    if len(tasks) > 1:
        raise InputError(
            f"A study of {len(tasks)} tasks has no one model. Run it again with one, such as "
            f"task={tasks[0]!r}. That trains nothing."
        )
    best = ranking.winner(results)
    if best is None:
        raise InputError("No setting has finished all its runs, so there is no model yet.")
    seeds = [run.spec.seed for run in ranking.averaged_runs(results)]
    return _saved_from(results, best, seeds) or winning_model(results, best)


def winning_model(
    results: Results, best: Run, recipe: Mapping[str, object] | None = None
) -> ModelFiles:
    """Give `model_of` the winner, averaged over seeds and calibrated if the study asks for that."""
    model, runs = model_of(results, best, recipe), ranking.averaged_runs(results)
    weights = join_weights([weights_of(results, run) for run in runs]) if runs else model.weights
    changes = {
        "weights": checksum(weights),
        "averaged_seeds": [run.spec.seed for run in runs],
        "calibration": _calibration(results, runs or [best]) if results.state.calibrated else None,
    }
    return ModelFiles(model.card.model_copy(update=changes), weights, model.encoder)


def _calibration(results: Results, runs: Sequence[Run]) -> Calibration | None:
    """Where accuracy selects, only the scale is fitted, so the label stays the most probable."""
    members = []
    for run in runs:
        splits = read_outputs(results.store.run_folder(run.spec.key), run)
        evaluation = run.spec.evaluation.resolved(splits["id_dev"])
        members.append(adjusted(splits.get(FOLDS, splits["id_dev"]), evaluation))
    if not members[0].has_classes:
        return None
    log_p = torch.stack([member.probabilities() for member in members]).mean(0).log()
    return Calibration.fit(log_p, members[0].labels, results.objective.metric != accuracy)


def weights_of(results: Results, run: Run) -> bytes:
    """Those of a whole model of this run come before the store's, which may be damaged."""
    saved, store = _saved_from(results, run), results.store
    if saved is not None:
        return saved.weights
    return with_evaluation(store.weights(run), "The run's file", store.evaluation(run))


def model_of(results: Results, run: Run, recipe: Mapping[str, object] | None = None) -> ModelFiles:
    """`recipe` replaces the store's, which has the type of label that these examples first had."""
    store, spec, weights = results.store, run.spec, weights_of(results, run)
    data = store.data(spec.data)
    prepared, encoder = data.prepared(), _encoder_files(data, spec)
    card = ModelCard(
        spec=spec,
        study=results.state.id,
        attempt=run.attempt,
        chosen_by=str(results.objective),
        prune=run.metrics["id_dev"].get("threshold"),
        weights=checksum(weights),
        files=sorted(encoder),
        checksums={name: checksum(content) for name, content in encoder.items()},
        recipe=dict(recipe or prepared.recipe),
        positive=results.state.positive,
    )
    return ModelFiles(card, weights, encoder)


def _encoder_files(data: StoredData, spec: RunSpec) -> dict[str, bytes]:
    task = get_task(spec.task)
    if not isinstance(task.models, OwnModels):
        return {}
    features = data.features(task, spec.settings)
    if features is None:
        return task.models.bind(data.prepared(), spec.settings).files()
    files = features.encoder_files()
    if not spec.settings["freeze"]:  # the run's own weights hold the encoder, as it was tuned
        del files[WEIGHTS]
    return files


def save_model(store: Store, model: ModelFiles) -> str | None:
    """Write it to its study's folder, and then to `model`.

    Returns the study whose model was there, if it is another. That one stays in its own folder.
    """
    model.write(own_folder(store.out, model.card.study))
    earlier = _keep_earlier(store, model.card.study)
    model.write(store.out / "model")
    return earlier


def _keep_earlier(store: Store, study: str) -> str | None:
    """Only a whole model is copied. One from an earlier release does not name its study."""
    folder = store.out / "model"
    if not folder.exists("model.json"):
        return None
    try:
        earlier, _ = find_model(folder)
    except DamagedError:
        return None
    owner = earlier.card.study or _won_by(store, earlier.card, study)
    if owner == study:
        return None
    named = dataclasses.replace(earlier, card=earlier.card.model_copy(update={"study": owner}))
    if ModelFiles.if_whole(own_folder(store.out, owner)) is None:
        named.write(own_folder(store.out, owner))
    if not earlier.card.study:  # so that its copy is found if the writing that follows is cut off
        named.write(folder)
    return owner


def _won_by(store: Store, card: ModelCard, newest: str) -> str:
    """The study that has this winner, or a name for it if the store has none."""
    others = [study for study in store.study_ids() if study != newest]
    for study in (*others, newest):
        with contextlib.suppress(InputError):
            best = ranking.winner(Results(store, store.study(study)))
            if best is not None and best.spec.id == card.spec.id:
                return study
    return f"earlier-{card.weights[:8]}"


def _saved_from(results: Results, run: Run, averaged: Sequence[int] = ()) -> ModelFiles | None:
    out = results.store.out
    for folder in (own_folder(out, results.state.id), out / "model"):
        with contextlib.suppress(DamagedError):
            card = read_card(folder)
            if card is None or card.averaged_seeds != list(averaged):
                continue
            if card.spec.id == run.spec.id and card.attempt in ("", run.attempt):
                return ModelFiles.read(folder, card)
    return None
