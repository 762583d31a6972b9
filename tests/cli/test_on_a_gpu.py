"""Each task trains in mixed precision on a GPU, and what it saves works on a CPU."""

import pytest
import torch

from mce.analysis.winner import find_model
from mce.model.saved import SavedModel
from mce.storage import Folder
from mce.store.layout import Store
from tests.cli.test_own_data import predictions
from tests.tasks.own_files import write_data
from tests.tasks.vqa_files import write_vqa

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("no_figures")]


def train(cli, task, out, *flags):
    command = ("train", "--task", task, "--preset", "smoke", "--out", out)
    assert cli(*command, "--set", "precision=mixed", *flags) == 0, cli.out + cli.err
    store = Store(Folder.open(out))
    (candidate,) = store.study().candidates
    run = store.find(candidate.runs[0], tested=True)
    assert run.status == "ok" and run.layout["device"] == torch.cuda.get_device_name()
    return store


@pytest.mark.parametrize("task", ["mnli", "imagenet-animals", "vqa-cp"])
def test_the_papers_tasks_train(cli, tmp_path, task):
    data = ("--data", write_vqa(tmp_path)) if task == "vqa-cp" else ()
    train(cli, task, tmp_path / "out", *data)
    assert (tmp_path / "out/model/model.safetensors").exists()


@pytest.mark.parametrize(
    ("kind", "model"),
    [("image", "random-tiny"), ("image", "resnet18"), ("text", "random-tiny"), ("table", "mlp")],
)
def test_own_data_trains_predicts_and_exports(cli, tmp_path, kind, model):
    data, out = write_data(tmp_path, kind), tmp_path / "out"
    store = train(cli, kind, out, f"model={model}", "--data", data)
    assert cli("predict", out, "--data", data, "--out", tmp_path / "new.csv") == 0
    assert cli("predict", out, "--export", tmp_path / "model.pt2") == 0

    saved = SavedModel.build(*find_model(Folder.open(out)), "cpu")
    stored = store.data(saved.card.spec.data)
    rows = stored.tables(stored.require().files)["id_test"].read()
    inputs = saved.task.inputs(rows)
    if kind == "text":
        del inputs["words"]
    on_the_cpu = torch.export.load(tmp_path / "model.pt2").module()(inputs)
    on_the_gpu = predictions(tmp_path / "new.csv")[1][rows["row"].to_numpy() - 2]
    torch.testing.assert_close(on_the_cpu, on_the_gpu, atol=0.02, rtol=0)
