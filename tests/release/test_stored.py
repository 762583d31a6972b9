"""What the release wrote opens whole."""

import csv
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import mce
from tests.processes import rows, values
from tests.release import cases
from tests.release.cases import assert_same
from tests.toy import Toy, ToyConfig, ToyData

pytestmark = pytest.mark.usefixtures("no_figures", "written")
# That release's intervals covered seeds alone.
INTERVALS = ("low", "high", "gain_low", "gain_high", "p_holm")


def reported(out):
    (summary,) = out.glob("studies/*/summary.csv")
    with summary.open(encoding="utf-8") as file:
        lines = [
            {k: _number(line[k]) for k in line if k not in INTERVALS}
            for line in csv.DictReader(file)
        ]
    found = {(r["run_id"], r["phase"], r["split"], r["metric"]): r for r in rows(out)}
    found = {key: row | {"params": json.loads(row["params"])} for key, row in found.items()}
    shutil.rmtree(out / "studies")
    (out / "results.parquet").unlink()
    return {"study": summary.parent.name, "summary": lines, "results": found}


def _number(text):
    try:
        return float(text)
    except ValueError:
        return text


@pytest.mark.parametrize("name", cases.STORES)
def test_a_store_reports_the_same_and_its_command_trains_nothing(cli, name):
    out = Path("stores", name)
    released = reported(out)
    assert cli("report", out, "--study", released["study"]) == 0
    assert_same(reported(out), released)
    assert cli(*cases.STORES[name].split(), "--tune-on", "ood_dev", "--out", out) == 0
    if name not in ("image", "text"):  # their keys have moved: see test_keys
        assert not cli.trained
        assert_same(reported(out), released)


def test_a_stored_search_goes_on(cli):
    before = values("stores/sweep")
    flags = ("--trials", 3, "--tune-on", "ood_dev", "--out", "stores/sweep")
    assert cli(*cases.STORES["sweep"].split(), *flags) == 0
    searched = {key: value for key, value in before.items() if key[1] == "search"}
    assert_same(values("stores/sweep"), searched)
    assert len([spec for spec in cli.trained if spec.seed >= 10**6]) == 1


def test_an_interrupted_study_goes_on(cli, expected):
    assert list(Path("interrupted/store/running").glob("*/checkpoint.safetensors"))
    assert cli(*cases.INTERRUPTED.split()) == 0
    found = {"/".join(key): value for key, value in values("interrupted").items()}
    losses = {key: value for key, value in expected["interrupted"].items() if key.endswith("nll")}
    assert losses
    assert_same(found, losses, 1e-3)


@pytest.mark.parametrize("model", cases.NEW_DATA)
def test_a_model_predicts_the_same_without_its_checkpoint(cli, model, expected):
    for checkpoint in ("vit", "resnet", "bert"):
        shutil.rmtree(checkpoint)
    assert_same(cases.predictions(cli, model), expected["predictions"][model])


def test_an_exported_image_model_takes_bytes_as_before(cli, expected):
    assert cli("predict", "models/vit", "--export", "model.pt2") == 0
    images = np.stack([Image.open(f"image/photos/{index}.png") for index in range(8)])
    found = torch.export.load("model.pt2").module()(torch.from_numpy(images))
    released = [
        [value for name, value in row.items() if name.startswith("p(")]
        for row in expected["predictions"]["models/vit"]
    ]
    assert_same(found.tolist(), released)


def test_a_saved_trainer_predicts_the_same(expected):
    import library

    loaded = library.trainer().load("trainer.safetensors")
    assert_same(library.results(loaded), expected["trainer"])


def test_a_checkpoint_resumes_to_the_unbroken_result(expected):
    import library

    steps, trainer = [], library.trainer("checkpoint")
    trainer.fit(library.points(), callback=lambda step, history: steps.append(step))
    assert steps == list(range(5, 13))
    assert_same(library.results(trainer), expected["trainer"], 1e-3)


def test_the_first_store_opens_whole(cli):
    out = Path("first")
    with tarfile.open(cases.HERE / "format-1.tar.gz") as archive:
        archive.extractall(out, filter="data")
    written = values(out)
    assert cli("report", out) == 0
    assert_same(values(out), written, 1e-12)  # processors differ in a sum's last digit

    key = next(r["run_id"] for r in rows(out) if (r["method"], r["phase"]) == ("mce", "confirm"))
    (weights,) = out.glob(f"store/runs/{key}/*.weights.safetensors")
    model = mce.Trainer(Toy().high(ToyConfig()), Toy().low(ToyConfig())).load(weights)
    found = model.evaluate(ToyData(301, 0.5, seed=4))["nll"]
    assert found == pytest.approx(written[key, "confirm", "ood_test", "nll"], abs=1e-5)
