"""`mce auto`: a remedy where there is a shortcut, plain training where there is none."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import mce
from mce.analysis import ranking
from mce.analysis.results import Results
from mce.designs.auto import Auto
from mce.report.budgets import budget_tables
from mce.report.task_tables import metric_tables
from mce.search.nearby import nearby_points
from mce.storage import Folder
from mce.store.layout import Store
from mce.store.scorer import read_outputs
from tests.toy import TOY, make

SMALL = {"max_steps": 60, "check_every": 30, "hidden": 16, "lr": 0.03, "batch_size": 256}
BRIEF = {"task": "table", "settings": SMALL, "trials": 1, "seeds": 1, "confirm_seeds": 2}


def frame(count, agreement, seed):
    inputs, labels, _ = make(count, agreement, seed)
    columns = {"a": inputs[:, 0], "b": inputs[:, 1], "cue": np.where(inputs[:, 2] > 0, "x", "y")}
    return pd.DataFrame(columns).assign(label=labels)


def shifted():
    sizes = {
        "train": (1000, 0.95),
        "dev": (2000, 0.95),
        "test": (500, 0.95),
        "ood_test": (500, 0.5),
    }
    return {split: frame(*size, seed) for seed, (split, size) in enumerate(sizes.items())}


def read(out):
    return Results.read(Store(Folder.open(out)))


def test_it_drops_a_shortcut_at_the_stated_price_and_names_it(cli, tmp_path):
    options = BRIEF | {"method": "mce", "out": tmp_path}
    free = mce.auto(shifted(), **options, max_id_loss=100)
    assert "the choice is mce" in free.verdict and "In domain it" in free.verdict
    assert "On dev data it gains" in free.verdict
    new = frame(1000, 0.5, seed=9)
    assert (free.model.predict(new) == new["label"]).mean() > 0.85
    assert mce.open_study(tmp_path).verdict == free.verdict
    assert list(tmp_path.glob("studies/*/figures/cost.png"))

    cli.trained.clear()
    mce.auto(shifted(), **options, max_id_loss=1)
    assert not cli.trained
    results = read(tmp_path)
    losses = results.gains(results.default("table"), ranking.winning_candidate(results), "id_dev")
    assert np.mean(losses) <= 0.01 + 1e-9


def test_settings_that_differ_only_in_their_checkpoint_are_named_apart(cli, no_figures, tmp_path):
    mce.auto(shifted(), task="table", preset="smoke", method="mce", trials=1, out=tmp_path)
    found = metric_tables(read(tmp_path), "table")
    (names,) = [[row[0] for row in each.rows] for each in found if "worst" in each.title]
    assert sorted(names)[1:] == ["none", "none tuned on inferred"]


def test_the_remedy_that_lost_its_search_has_its_budget_shown(cli, no_figures, tmp_path):
    mce.auto(
        shifted(),
        task="table",
        preset="smoke",
        trials=1,
        seeds=1,
        settings={"hidden": 8},
        out=tmp_path,
    )
    results = read(tmp_path)
    (table,) = budget_tables(results)
    assert len({each.method for each in results.state.candidates}) == 2
    assert {row[0]: row[4] for row in table.rows} == {"none": "1", "mce": "1", "lff": "1"}
    assert {row[2] for row in table.rows if row[0] != "none"} == {"best accuracy on inferred"}


@pytest.mark.slow
def test_the_test_labels_play_no_part(cli, no_figures, tmp_path):
    data, chosen = shifted(), []
    for name in ("true", "flipped"):
        mce.auto(data, **BRIEF, method="no-ci", max_id_loss=5, out=tmp_path / name)
        card = json.loads((tmp_path / name / "model/model.json").read_text())
        chosen.append([card["spec"][key] for key in ("method", "settings", "seed")])
        for split in ("test", "ood_test"):
            data[split]["label"] = 1 - data[split]["label"]
    assert chosen[0] == chosen[1]


def test_it_keeps_plain_training_where_the_simple_cue_is_the_signal(cli, no_figures, tmp_path):
    rng = np.random.RandomState(0)
    data = pd.DataFrame(rng.randn(3000, 3), columns=list("abc"))
    data["label"] = (data["a"] + data["b"] + rng.randn(3000) > 0).astype(int)
    result = mce.auto(data, **BRIEF, method="no-ci", out=tmp_path)
    assert "the choice is plain training" in result.verdict
    assert "none" in repr(result.model)


def test_with_groups_the_verdict_gives_the_overall_accuracy_lost(cli, no_figures, tmp_path):
    data = frame(6000, 0.9, seed=0)
    data[["a", "b"]] += np.random.RandomState(0).randn(len(data), 2) / 2
    options = BRIEF | {"group": "cue", "method": "group-dro", "max_id_loss": 40}
    result = mce.auto(data, **options, out=tmp_path)
    results = read(tmp_path)
    candidates = results.state.candidates_on("table")
    means = [np.mean([*results.values(each, "id_dev", "accuracy").values()]) for each in candidates]
    plain = max(mean for mean, each in zip(means, candidates, strict=True) if each.method == "none")
    loss = 100 * (plain - means[candidates.index(ranking.winning_candidate(results))])
    assert loss > 2
    cost = f"costs {loss:.1f} points of accuracy in domain, where --max-id-loss allows 40"
    assert cost in result.verdict


def test_it_uses_groups_and_ood_data_if_there_are_any():
    data = shifted()
    bare = Auto(tasks=["table"], settings=SMALL, data=data).plan().state
    assert (bare.tune_on, list(bare.searches[0].spaces)) == ("inferred", ["mce", "lff", "none"])
    grouped = (
        Auto(tasks=["table"], settings=SMALL, data=data, columns={"group": ["cue"]}).plan().state
    )
    assert str(grouped.objective) == "worst_group_accuracy on id_dev"
    assert {"group-dro", "dfr"} < grouped.searches[0].spaces.keys()
    unused = Auto(
        tasks=["table"], settings=SMALL, data=data, columns={"group": ["cue"]}, tune_on="inferred"
    )
    assert unused.plan().state.searches[0].spaces.keys() == bare.searches[0].spaces.keys()
    with_ood = (
        Auto(tasks=["table"], settings=SMALL, data=data | {"ood_dev": frame(200, 0.5, 8)})
        .plan()
        .state
    )
    assert with_ood.tune_on == "ood_dev" and not with_ood.datasets["table"].reference
    assert (bare.shift_weight, grouped.shift_weight, with_ood.shift_weight) == (0, 1, 1)


def test_every_method_gets_as_many_trainings_and_more_trials_only_add():
    (search,) = Auto(tasks=[TOY[1]]).plan().state.searches
    few, more = nearby_points(search, 3), nearby_points(search, 5)
    assert more[: len(few)] == few and search.budget == len(more)
    for method, default in search.defaults.items():
        trained = [p.params for p in more if p.method == method and not p.params.get("low_weight")]
        assert trained[0] == default and len({str(params) for params in trained}) == 5
        assert all(sum(params[k] != default[k] for k in default) == 1 for params in trained[1:])
        assert trained[1]["lr"] < default["lr"] < trained[2]["lr"]


def test_a_search_starts_only_at_values_in_its_ranges():
    (usual,), (narrow,) = (
        Auto(tasks=[TOY[1]], space=space).plan().state.searches
        for space in ({}, {"mce.w": "0.1:0.3"})
    )
    assert (usual.defaults["mce"]["w"], narrow.defaults["mce"]["w"]) == (1, 0.2)


def test_the_saved_model_may_average_the_seeds(cli, no_figures, tmp_path):
    data = shifted()
    options = BRIEF | {"method": "no-ci", "trials": None, "seeds": 3, "confirm_seeds": None}
    options |= {"max_id_loss": 100, "out": tmp_path}
    single = mce.ablate(data, **options).model.predict_proba(data["ood_test"])
    cli.trained.clear()
    result = mce.ablate(data, **options, average_seeds=True)
    assert not cli.trained

    results = read(tmp_path)
    each = [
        read_outputs(results.store.run_folder(run.spec.key), run)["ood_test"].high.exp()
        for run in results.finished_runs(ranking.winning_candidate(results))
    ]
    mean = torch.stack(each).mean(0).numpy()
    for model in (result.model, mce.load(tmp_path)):
        np.testing.assert_allclose(model.predict_proba(data["ood_test"]), mean, atol=1e-5)
    assert not np.allclose(single, mean, atol=1e-3)
    accuracy = (mean.argmax(1) == data["ood_test"]["label"]).mean()
    assert "averages 3 seeds' predictions" in result.verdict
    assert f"{100 * accuracy:.1f} out of domain." in result.verdict
    assert json.loads((tmp_path / "model/model.json").read_text())["averaged_seeds"]

    assert cli("predict", tmp_path, "--export", tmp_path / "mean.pt2") == 0
    program = torch.export.load(tmp_path / "mean.pt2")
    (inputs,), _ = program.example_inputs
    expected = result.model._saved.fitted.predict(inputs)
    torch.testing.assert_close(program.module()(inputs), expected)

    again = mce.ablate(data, **options).model.predict_proba(data["ood_test"])
    np.testing.assert_array_equal(again, single)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "Say what the data is"),
        (("--task", "mnist-patch", "mnist-split"), "with one --task"),
        ((*TOY, "--sampler", "tpe"), "unrecognized arguments"),
        (("--task", "vqa-cp", "--preset", "smoke", "--average-seeds"), "one label an example"),
    ],
)
def test_bad_requests_are_refused(cli, tmp_path, flags, message):
    assert cli("auto", *flags, "--out", tmp_path) == 2
    assert message in cli.err
