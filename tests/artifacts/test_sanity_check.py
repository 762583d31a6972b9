"""Models that would fail in their first step are refused before any run."""

import sys

import pytest

from mce.designs.train import SingleRun
from mce.engine.resources import Layout
from mce.errors import InputError
from mce.storage import Folder
from mce.store.layout import Store
from tests.building import prepare_data
from tests.cli.test_own_data import flags
from tests.tasks import checkpoints
from tests.tasks.own_files import write_csv, write_data

pytestmark = pytest.mark.usefixtures("no_figures")
MODELS = """
import torch
from torch import nn

def narrow(inputs, classes): return nn.Linear(inputs + 1, classes)
def wide(inputs, classes): return nn.Linear(inputs, classes + 1)
def in_place(inputs, classes):
    return nn.Sequential(nn.Linear(inputs, classes), nn.Sigmoid(), nn.ReLU(inplace=True))
def no_last_layer(inputs, classes): return nn.Sequential(nn.Linear(inputs, classes), nn.Tanh())
def normalising(inputs, classes):
    return nn.Sequential(nn.BatchNorm1d(inputs), nn.Linear(inputs, classes))
def on_a_gpu(inputs, classes): raise AssertionError("Torch not compiled with CUDA enabled")
"""


@pytest.fixture
def table(tmp_path, monkeypatch):
    (tmp_path / "nets.py").write_text(MODELS)
    monkeypatch.syspath_prepend(tmp_path)
    yield write_data(tmp_path, "table", count=120)
    sys.modules.pop("nets", None)


def assert_refused(cli, tmp_path, kind, data, options, cause):
    assert cli("ablate", *flags(kind, data, tmp_path / "out"), *options) == 2
    assert cause in " ".join(cli.err.split()) and not cli.trained
    assert "training the bias-only model" not in cli.out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--method mce --set model=nets:narrow", "shapes cannot be multiplied"),
        ("--method mce --set low_model=nets:narrow", "low_model=nets:narrow"),
        ("--method none --set model=nets:wide", "return 4 logits, and the data has 3 classes"),
        ("--method mce --set model=nets:in_place", "modified by an inplace operation"),
        ("--method mce dfr --set model=nets:no_last_layer", "needs the last hidden layer"),
        ("--method mce --set model=nets:normalising micro_batch_size=1", "raise micro_batch_size"),
        ("--method mce --set model=nets:normalising --search micro_batch_size=1:8", "more than 1"),
        ("--method mce --set model=nets:on_a_gpu", "not compiled with CUDA"),
    ],
)
def test_own_models_are_tried(cli, tmp_path, table, options, cause):
    assert_refused(cli, tmp_path, "table", table, options.split(), cause)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--set model=squeezenet1_1 image_size=16", "settings: model=squeezenet1_1, "),
        ("--search model=random-tiny,squeezenet1_1 image_size=16:32", "image_size=16"),
    ],
)
def test_a_side_that_a_model_cannot_take_is_refused(cli, tmp_path, options, cause):
    data = write_data(tmp_path, "image", count=60)
    assert_refused(cli, tmp_path, "image", data, ["--method", "mce", *options.split()], cause)


def test_the_longest_text_is_tried(cli, tmp_path):
    """RoBERTa's positions start after its pad id, so it reads fewer than its configuration says."""
    folder = checkpoints.encoder(tmp_path / "model", "Roberta", max_position_embeddings=16)
    rows = [
        {"text": "oak " * (30 if n == 77 else 2), "y": n % 2, "split": "train"} for n in range(90)
    ]
    rows += [{"text": f"w{n}", "y": n % 2, "split": ("val", "test")[n < 4]} for n in range(8)]
    options = ("--method", "mce", "--set", f"model={folder}", "max_tokens=16")
    data = write_csv(tmp_path / "texts.csv", rows)
    assert_refused(cli, tmp_path, "text", data, options, "max_tokens=16")


def prepared(tmp_path, table, layout, **settings):
    """What is said on a head node, before any training."""
    study = SingleRun(tasks=["table"], data=str(table), preset="smoke", settings=settings)
    said = []
    prepare_data(study.plan(), Store(Folder.open(tmp_path / "out")), layout, said.append)
    return " ".join(said)


def test_what_only_gpus_can_do_is_not_refused_where_runs_have_them(tmp_path, table):
    two = {"model": "nets:normalising", "batch_size": 3}
    assert not prepared(tmp_path, table, Layout(gpus=0), **two)
    with pytest.raises(InputError, match="more than 1 value per channel"):
        prepared(tmp_path, table, Layout(workers=2, gpus=0), **two)
    assert not prepared(tmp_path, table, Layout(workers=2, gpus=1), **two)

    said = prepared(tmp_path, table, Layout(gpus=1), model="nets:on_a_gpu")
    assert "cannot be tried on a CPU" in said
    with pytest.raises(InputError, match="shapes cannot be multiplied"):
        prepared(tmp_path, table, Layout(gpus=1), model="nets:narrow")


def test_a_method_that_needs_features_refuses_a_decoder(cli, tmp_path):
    options = ("--method", "dfr", "--set", f"model={checkpoints.decoder(tmp_path / 'model')}")
    data = write_data(tmp_path, "text", count=120)
    assert_refused(cli, tmp_path, "text", data, options, "needs the last hidden layer")
