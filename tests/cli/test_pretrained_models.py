"""From a pretrained checkpoint to a saved model and an export that need it no more."""

import shutil

import pytest
import torch

from mce.analysis.winner import find_model
from mce.model.saved import SavedModel
from mce.storage import Folder
from mce.store.layout import Store
from mce.training.checkpoint import unpack
from tests.cli.test_own_data import flags, predictions
from tests.tasks import checkpoints
from tests.tasks.own_files import write_data

pytestmark = pytest.mark.usefixtures("no_figures")
GPU = pytest.mark.gpu
CASES = {
    "vit": ("image", checkpoints.vit, "image_size=16"),
    "timm": ("image", checkpoints.timm_vit, "image_size=16"),
    "decoder": ("text", checkpoints.decoder, "max_tokens=16"),
    "t5": ("text", checkpoints.t5, "max_tokens=16"),
}


def assert_deploys_as_scored(cli, tmp_path, data, tolerance=1e-5):
    out = tmp_path / "out"
    assert cli("predict", out, "--data", data, "--out", tmp_path / "new.csv") == 0, cli.err
    assert cli("predict", out, "--export", tmp_path / "model.pt2") == 0, cli.err
    saved, store = SavedModel.build(*find_model(Folder.open(out)), "cpu"), Store(Folder.open(out))
    stored = store.data(saved.card.spec.data)
    rows = stored.tables(stored.require().files)["id_test"].read()
    (outputs,) = out.glob(f"store/runs/{saved.card.spec.key}/*.outputs.safetensors")
    scored = unpack(outputs.read_bytes(), "outputs")["splits"]["id_test"]["high"].exp()

    predicted = predictions(tmp_path / "new.csv")[1][rows["row"].to_numpy() - 2]
    torch.testing.assert_close(predicted, scored, atol=tolerance, rtol=0)
    inputs = saved.task.inputs(rows)
    if isinstance(inputs, dict):
        del inputs["words"]
    exported = torch.export.load(tmp_path / "model.pt2").module()(inputs)
    torch.testing.assert_close(exported, scored, atol=tolerance, rtol=0)


@pytest.mark.parametrize("precision", ["fp32", pytest.param("mixed", marks=GPU)])
@pytest.mark.parametrize("name", CASES)
def test_a_checkpoints_preprocessing_is_saved_and_exported(cli, tmp_path, name, precision):
    kind, write, size = CASES[name]
    torch.manual_seed(0)
    write(tmp_path / "pretrained")
    data = write_data(tmp_path, kind, count=120)
    settings = (f"model={tmp_path}/pretrained", size, f"precision={precision}", "max_steps=2")
    command = ("train", "--method", "none", *flags(kind, data, tmp_path / "out"))
    assert cli(*command, "--set", *settings) == 0, cli.out + cli.err
    assert ("was pretrained at 32 pixels, and sees 16" in cli.out) == (kind == "image")
    shutil.rmtree(tmp_path / "pretrained")
    assert_deploys_as_scored(cli, tmp_path, data, 1e-5 if precision == "fp32" else 0.02)
