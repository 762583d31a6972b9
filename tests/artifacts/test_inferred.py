"""`--tune-on inferred`: the reference, the price, and when it is the default."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import mce
from mce.analysis import ranking
from mce.analysis.results import Results
from mce.artifacts.cross_fitting import Judged, cross_fit
from mce.metrics.predictions import Predictions
from mce.storage import Folder
from mce.store.layout import Store
from mce.store.scorer import read_outputs
from mce.study import Ablation
from tests.processes import rows
from tests.toy import TOY, make

pytestmark = pytest.mark.usefixtures("no_figures")
INFERRED = (*TOY, "--tune-on", "inferred", "--set", "max_steps=60", "check_every=20")


def read(out):
    return Results.read(Store(Folder.open(out)))


def table(path, count=400):
    inputs, labels, _ = make(count, 0.9, 0)
    pd.DataFrame(inputs, columns=["a", "b", "cue"]).assign(label=labels).to_csv(path, index=False)
    return ("--task", "table", "--data", path, "--preset", "smoke")


def test_no_training_example_is_judged_by_a_model_that_saw_it():
    labels = np.array([0] * 20 + [1] * 7 + [2])
    spec = Ablation(tasks=[TOY[1]], tune_on="inferred").plan().configs.reference(TOY[1])

    def judge(spec, fold):
        assert set(labels[fold.seen]) == {0, 1, 2}
        assert set(fold.seen) & set(fold.held_out) <= {27}  # its class has no other
        own = torch.tensor(labels[fold.held_out])
        held_out = Predictions(torch.eye(3)[own] * torch.tensor(fold.held_out + 1)[:, None], own)
        return Judged(held_out, held_out._replace(high=torch.zeros(1, 3), labels=own[:1]))

    outputs, summary = cross_fit(spec, labels, judge)
    margins = outputs["train"].high.amax(1) - outputs["train"].high.amin(1)
    torch.testing.assert_close(margins / summary["scale"], torch.arange(1.0, 29))


def test_the_reference_finds_the_shortcut_and_scores_stored_runs_without_training(cli, tmp_path):
    study = ("ablate", *INFERRED, "--method", "no-ci", "--out", tmp_path)
    assert cli(*study, "--tune-on", "id_dev") == 0
    assert cli(*study) == 0
    assert [spec.method for spec in cli.trained] == ["reference"]
    assert cli(*study) == 0 and not cli.trained

    results = read(tmp_path)
    _, labels, marks = make(301, 0.9, seed=1)
    assert (results.reference(TOY[1]).guesses("id_dev").numpy() == marks).all()
    assert f"rests on {(labels != marks).sum()} conflicts" in cli.out
    for run in results.runs.values():
        outputs = read_outputs(results.store.run_folder(run.spec.key), run)
        right = outputs["id_dev"].credit().numpy()
        expected = (right[labels == marks].mean() + right[labels != marks].mean()) / 2
        assert run.metrics["inferred"]["accuracy"] == pytest.approx(expected)


def test_the_winner_of_a_search_is_the_best_within_the_price(cli, tmp_path):
    search = ("--search", "low_weight=0.2,0.4,0.6,0.8,1", "--sampler", "grid", "--seeds", 1)
    winners = []
    for most in (100, 3):
        assert cli("sweep", *INFERRED, *search, "--max-id-loss", most, "--out", tmp_path) == 0
        results = read(tmp_path)
        plain = results.estimate(results.default(TOY[1]), "id_dev").mean
        allowed = [
            trial
            for trial in results.state.searches[0].trials
            if results.estimate(trial, "id_dev").mean >= plain - most / 100
        ]
        best = max(allowed, key=lambda trial: results.estimate(trial, "inferred").mean)
        (winner,) = [each for each in results.state.candidates if each.rule == "inferred"]
        assert winner.params == best.params
        winners.append(winner.params)
    assert winners[0] != winners[1]
    assert "rank correlation of inferred with ood_dev" in cli.out


def test_it_picks_a_checkpoint(cli, tmp_path):
    train = ("train", *INFERRED, "--out", tmp_path, "--method", "none", "--set", "lr=2")
    by_step = {}
    for steps in (20, 40, 60):
        assert cli(*train, f"max_steps={steps}") == 0
        by_step[steps] = ranking.winner(read(tmp_path)).metrics["inferred"]["accuracy"]
    assert cli(*train, "keep_best=true") == 0
    kept = ranking.winner(read(tmp_path))
    assert kept.metrics["inferred"]["accuracy"] == max(by_step.values()) > min(by_step.values())


def test_product_learns_from_the_reference_and_not_from_the_tasks_own_bias(cli, tmp_path):
    study = ("ablate", *TOY, "--method", "product", "pretrained-bias", "--seeds", 1)
    assert cli(*study, "--set", "max_steps=150", "strength=1", "--out", tmp_path) == 0
    assert cli.trained[0].method == "reference"
    found = {
        row["method"]: row["value"]
        for row in rows(tmp_path)
        if (row["split"], row["metric"]) == ("ood_test", "nll")
    }
    assert found["pretrained-bias"] != found["product"] < found["none"] - 0.05


def test_it_is_the_default_without_ood_data_whatever_the_folder_holds(cli, tmp_path):
    study = ("ablate", *table(tmp_path / "data.csv"), "--method", "no-ci", "--seeds", 1)
    assert cli(*study, "--out", tmp_path / "new") == 0
    assert read(tmp_path / "new").state.tune_on == "inferred" and "Hard test" in cli.out
    assert cli(*study, "--select", "auroc", "--out", tmp_path / "other") == 0
    assert read(tmp_path / "other").state.tune_on == "id_dev"

    assert cli(*study, "--tune-on", "ood_dev", "--out", tmp_path / "old") == 0
    assert cli(*study, "--out", tmp_path / "old") == 0
    assert read(tmp_path / "old").state == read(tmp_path / "new").state


def test_a_damaged_reference_is_named_and_trained_again(cli, tmp_path):
    study = ("ablate", *INFERRED, "--method", "no-ci", "--seeds", 1, "--out", tmp_path)
    assert cli(*study) == 0
    verdict = mce.open_study(tmp_path).verdict
    (state,) = (tmp_path / "store/studies").iterdir()
    key = json.loads(state.read_text())["datasets"][TOY[1]]["reference"]
    (outputs,) = (tmp_path / "store/runs" / key).glob("*.outputs.safetensors")
    outputs.write_bytes(outputs.read_bytes()[:-9])
    assert cli("report", tmp_path) == 2 and key in cli.err
    assert cli(*study) == 0
    assert len(cli.trained) == 1 and mce.open_study(tmp_path).verdict == verdict


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--select", "auroc"), "estimates accuracy or balanced-accuracy, not auroc"),
        (("--set", "keep_best=nll"), "estimates accuracy or balanced-accuracy, not nll"),
        (("--max-id-loss", "-1"), "in points, from 0 to 100"),
        (("--max-id-loss", "nan"), "in points, from 0 to 100"),
        (("--set", "lr=1e30"), "make the reference of tests.toy:Toy. Training diverged"),
    ],
)
def test_what_cannot_work_is_refused(cli, tmp_path, flags, message):
    assert cli("ablate", *INFERRED, "--method", "no-ci", *flags, "--out", tmp_path) == 2
    assert message in cli.err
