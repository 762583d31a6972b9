"""A study's winner, loaded in Python."""

import shutil

import numpy as np
import pandas as pd
import pytest
from torch import nn

import mce
from mce.plugins import loading
from mce.storage import Folder
from mce.store.layout import Store
from mce.store.scorer import read_outputs
from mce.tasks import get_task

SMALL = {"task": "table", "preset": "smoke", "progress": False}


def score(result, split):
    rows = result.results
    return rows[(rows["split"] == split) & (rows["metric"] == "accuracy")]["value"].item()


@pytest.mark.parametrize("labels", [(3, 20), (False, True), ("no", "yes"), (0.5, 1.5)])
def test_it_predicts_labels_as_they_were_given_and_as_the_study_scored_them(frame, cli, labels):
    frame["label"] = np.where(frame["size"] > 0, labels[1], labels[0])
    data = {"train": frame[:200], "val": frame[200:250], "test": frame[250:]}
    result = mce.train(data, method="none", out="out", **SMALL)
    model, new = mce.load("out"), data["test"].drop(columns="label")

    assert [(type(label), label) for label in model.classes] == [(type(x), x) for x in labels]
    assert np.mean(model.predict(new) == data["test"]["label"]) == pytest.approx(
        score(result, "id_test")
    )
    new.to_csv("new.csv", index=False)
    assert cli("predict", "out", "--data", "new.csv") == 0
    written = pd.read_csv("predictions.csv").filter(like="p(").to_numpy()
    for given in (new, new[["ward", "size"]], "new.csv"):
        np.testing.assert_allclose(model.predict_proba(given), written, rtol=1e-5)


def test_a_result_keeps_its_own_model_when_a_later_study_saves_another(frame):
    first = mce.train(frame, method="none", **SMALL)
    mce.train(frame, method="no-ci", **SMALL)
    assert ": none," in repr(first.model) and ": no-ci," in repr(mce.load("results/train"))


def test_a_function_is_given_again_and_never_stored(frame, monkeypatch):
    def builder(width, activation):
        def build(inputs, classes):
            return nn.Sequential(nn.Linear(inputs, width), activation(), nn.Linear(width, classes))

        return build

    result = mce.train(frame, model=builder(4, nn.Tanh), out="out", **SMALL)
    expected = result.model.predict_proba(frame)
    monkeypatch.setattr(loading, "_functions", {})  # as in a new process

    with pytest.raises(mce.InputError, match=r"mce.load\(out, model=build\)"):
        mce.load("out")
    again = mce.load("out", model=builder(4, nn.Tanh))
    np.testing.assert_array_equal(again.predict_proba(frame), expected)
    with pytest.warns(UserWarning, match="not the one that was trained"):
        mce.load("out", model=builder(4, nn.ReLU))
    with pytest.warns(UserWarning), pytest.raises(mce.InputError, match="other models"):
        mce.load("out", model=builder(5, nn.Tanh))
    with pytest.raises(mce.InputError, match="was not given a function as low_model"):
        mce.load("out", model=builder(4, nn.Tanh), low_model=builder(4, nn.Tanh))


@pytest.mark.parametrize("task", ["mnist-patch", "mnli", "imagenet-animals", "vqa-cp"])
def test_the_winner_of_a_built_in_task_predicts_what_the_store_holds(frame, task):
    settings = {"max_steps": 2, "prune": None}
    mce.train(task=task, preset="smoke", settings=settings, out="out", progress=False)
    model, store = mce.load("out"), Store(Folder.open("out"))
    (candidate,) = store.study().candidates
    run = store.find(candidate.runs[0], tested=True)
    data = store.data(run.spec.data)
    rows = data.tables(data.require().files)["id_dev"].take(np.arange(6))
    batch = get_task(task).models.bind(data.prepared(), run.spec.settings).decode(rows)
    stored = read_outputs(store.run_folder(run.spec.key), run)["id_dev"]

    for given in (batch.inputs, rows.to_pandas().drop(columns="label")):
        found = model.predict_proba(given)
        assert found.shape == (6, len(model.classes))
        if stored.answers is not None:  # the store keeps only some answers' probabilities
            found = np.take_along_axis(found, stored.answers[:6].numpy(), 1)
        np.testing.assert_allclose(found, stored.high[:6].exp(), atol=1e-4)
    with pytest.raises(mce.InputError, match="needs the column"):
        model.predict(pd.DataFrame({"other": [1]}))

    with pytest.raises(mce.InputError, match="takes Parquet"):
        model.predict("out/model/model.json")

    shutil.copytree("out/model", "alone")
    if task in ("mnli", "vqa-cp"):
        with pytest.raises(mce.InputError, match="whole --out"):
            mce.load("alone")
    else:
        assert mce.load("alone").classes == model.classes
