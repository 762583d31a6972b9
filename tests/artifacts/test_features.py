"""Frozen features: made once, shared, resumed and mended, and the models that come of them."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression

import mce
from mce import Trainer
from mce.analysis.winner import find_model
from mce.artifacts import features as encoding
from mce.methods import method_names
from mce.model.saved import SavedModel
from mce.spec import resolve_settings
from mce.storage import Folder
from mce.store.layout import Store
from mce.store.scorer import read_outputs
from mce.study import Ablation
from mce.tasks import get_task
from mce.tasks.own.heads import as_vectors
from mce.training.config import TrainConfig
from tests.cli.test_pretrained_models import assert_deploys_as_scored
from tests.processes import values
from tests.store.test_damage import each_damage, kinds
from tests.tasks import checkpoints
from tests.tasks.own_files import write_data

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    monkeypatch.setattr("mce.store.features.LEAST_ROWS", 32)
    monkeypatch.setitem(get_task("text").protocol.encoder, "model", "random-tiny")


@pytest.fixture
def encoded(monkeypatch):
    """The parts that were encoded. The test may set how many there are before a Ctrl-C."""

    class Parts(list):
        most = None

    parts, encode = Parts(), encoding.PartEncoder.__call__

    def counted(self, part):
        if len(parts) == parts.most:
            raise KeyboardInterrupt
        parts.append(part)
        return encode(self, part)

    monkeypatch.setattr(encoding.PartEncoder, "__call__", counted)
    return parts


def smoke(kind, *settings, count=120):
    data = write_data(Path(), kind, count=count)
    return ("--task", kind, "--data", data, "--preset", "smoke", "--set", *settings)


def test_every_method_seed_and_study_shares_one_pass(cli, encoded):
    flags = (*smoke("image", "freeze=true", "max_steps=2"), "--out", "out")
    weight = ("--set", "adversary_weight=0.1")
    assert cli("ablate", "--seeds", 1, "--method", *method_names(), *flags, *weight) == 0, cli.err
    assert sum(part.rows for part in encoded) == 120
    stored = next(Path("out").glob("store/data/*/features/*/splits/train/*.parquet"))
    assert {"edge", "last", "layer0"} <= set(pd.read_parquet(stored).columns)
    search = ("--search", "low_layer=0,1,2,3", "--sampler", "grid", "--seeds", 1)
    assert cli("sweep", *search, *flags) == 0
    assert {spec.settings.get("low_layer") for spec in cli.trained} >= {0, 1, 2, 3}
    assert sum(part.rows for part in encoded) == 120 and "encoded" not in cli.out


@pytest.mark.parametrize("kind", ["image", "text"])
def test_an_example_is_encoded_once_whatever_its_study(cli, kind, monkeypatch, tmp_path):
    monkeypatch.setenv("MCE_CACHE_DIR", str(tmp_path / "cache"))
    {"image": checkpoints.vit, "text": checkpoints.decoder}[kind](tmp_path / "pretrained")
    flags = smoke(kind, "freeze=true", "max_steps=1", "model=pretrained")
    rows = pd.read_csv("metadata.csv")
    rows.assign(site=np.arange(120) % 5, other=np.arange(120) % 4).to_csv(
        "metadata.csv", index=False
    )

    def encoded_by(*more):
        assert cli("train", *flags, *more) == 0, cli.err
        return int(re.search(r"(\d+) examples encoded", cli.out)[1])

    assert encoded_by("--out", "a") >= 100
    assert encoded_by("--out", "b") == 0 and values("a") == values("b")
    assert encoded_by("--out", "c", "--group", "site") == 0
    assert encoded_by("--out", "d", "--label", "other") == 0
    # A cluster's other nodes have their own caches, and share the store.
    monkeypatch.setenv("MCE_CACHE_GB", "0")
    monkeypatch.setenv("MCE_CACHE_DIR", str(tmp_path / "none"))
    assert encoded_by("--out", "a", "--holdout", "site=1") == 0
    assert encoded_by("--out", "e", "--holdout", "site=1") >= 100
    assert values("a") == pytest.approx(values("e"), abs=1e-4)


def test_an_interrupted_pass_goes_on_to_the_same_result(cli, encoded):
    command = ("train", *smoke("text", "freeze=true"), "--out")
    encoded.most = 2
    assert cli(*command, "out") == 130
    encoded.most = None
    assert cli(*command, "out") == 0 and "reads 56 examples" in cli.out
    assert len(encoded) == len(set(encoded)) == 5
    assert cli(*command, "unbroken") == 0 and values("out") == values("unbroken")


def test_features_too_large_for_memory_train_the_same_heads(cli, monkeypatch):
    command = ("train", *smoke("text", "freeze=true"), "--out")
    assert cli(*command, "held") == 0
    monkeypatch.setattr("mce.store.features.MOST_BYTES_IN_MEMORY", 0)
    assert cli(*command, "read") == 0 and values("held") == values("read")


def test_the_default_head_is_scikit_learns_logistic_regression(cli):
    data = write_data(Path(), "text")
    assert cli("train", "--task", "text", "--data", data, "--method", "none", "--out", "out") == 0
    (spec,), store = cli.trained, Store(Folder.open("out"))
    features = store.data(spec.data).features(get_task("text"), spec.settings)
    train, test = (features.table(split).read() for split in ("train", "id_test"))
    x, new = (as_vectors(rows["last"]).double().numpy() for rows in (train, test))
    oracle = LogisticRegression(C=1 / (spec.settings["weight_decay"] * len(x)), tol=1e-8)
    oracle.fit((x - x.mean(0)) / x.std(0), train["label"])
    expected = oracle.predict_proba((new - x.mean(0)) / x.std(0))
    outputs = read_outputs(store.run_folder(spec.key), store.record(spec.key, tested=True))
    np.testing.assert_allclose(outputs["id_test"].high.exp(), expected, atol=0.01)


@pytest.mark.parametrize("task", ["image", "text"])
def test_a_head_reaches_its_optimum_on_features_that_separate_unequal_classes(task):
    """There the loss is soon tiny, while the weights still have far to go."""
    rng = np.random.RandomState(0)
    labels = rng.choice(6, 1400, p=[0.27, 0.17, 0.17, 0.16, 0.15, 0.08])
    x = (
        0.5 * rng.randn(6, 384)[labels]
        + rng.randn(1400, 384)
        + rng.randn(1400, 20) @ rng.randn(20, 384) / 5
    )
    x = (x - x.mean(0)) / x.std(0)
    settings = TrainConfig.pick(resolve_settings(task, "none", "quick", {"freeze": True}))
    head = torch.nn.Linear(384, 6)
    for parameter in head.parameters():
        torch.nn.init.zeros_(parameter)
    options = settings.model_dump(exclude_unset=True)
    Trainer(head, method="none", **options).fit(torch.tensor(x).float(), labels)
    oracle = LogisticRegression(C=1 / (settings.weight_decay * len(x)), tol=1e-8, max_iter=1000)
    best, found = oracle.fit(x, labels).coef_, head.weight.detach().numpy()
    assert np.linalg.norm(found - found.mean(0) - best) < 0.1 * np.linalg.norm(best)


def test_the_penalty_falls_with_more_examples_in_the_default_of_a_search_too():
    data = write_data(Path(), "text", count=8500)
    for trials in (None, 2):
        plan = Ablation(tasks=["text"], methods=["mce"], data=data, trials=trials).plan()
        assert {candidate.settings["weight_decay"] for candidate in plan.state.candidates} == {0.1}


@pytest.mark.parametrize(
    ("kind", "write", "settings"),
    [
        ("image", checkpoints.vit, ("freeze=true", "image_size=16", "low_layer=2")),
        ("image", checkpoints.timm_vit, ("from_head=true", "image_size=16", "augment=true")),
        ("text", checkpoints.decoder, ("freeze=true", "max_tokens=16")),
    ],
)
def test_the_model_and_the_export_take_the_usual_inputs(cli, tmp_path, kind, write, settings):
    write(tmp_path / "pretrained")
    flags = smoke(kind, f"model={tmp_path}/pretrained", "max_steps=2", *settings)
    assert cli("train", *flags, "--out", "out") == 0, cli.out + cli.err
    shutil.rmtree("pretrained")
    assert_deploys_as_scored(cli, tmp_path, tmp_path / "metadata.csv", 1e-4)


def test_an_audit_scores_the_stored_features_as_the_model_does_the_images(cli):
    assert cli("audit", *smoke("image", "freeze=true"), "--out", "out") == 0, cli.err
    saved = SavedModel.build(*find_model(Folder.open("out")))
    rows = saved.data.tables(saved.data.require().files)["id_dev"].read()
    expected = saved.fitted.predict_low(saved.task.inputs(rows))
    scores = pd.read_parquet("out/scores.parquet").query("split == 'id_dev'")
    np.testing.assert_allclose(
        scores["low_probability"],
        expected[np.arange(len(rows)), rows["label"].to_numpy()],
        atol=1e-5,
    )


def test_fine_tuning_starts_where_the_plain_head_ends(cli):
    flags = smoke("image", "from_head=true", "max_steps=1", "lr=1e-9")
    assert cli("train", "--method", "none", *flags, "--out", "out") == 0
    saved = SavedModel.build(*find_model(Folder.open("out")))
    rows = saved.data.tables(saved.data.require().files)["id_test"].read()
    right = saved.fitted.predict(saved.task.inputs(rows)).argmax(1) == torch.tensor(
        rows["label"].to_numpy()
    )
    assert right.float().mean() > 0.8


@pytest.mark.parametrize(
    ("flags", "is_frozen"),
    [
        ((), True),
        (("--set", "alpha=0.5", "low_layer=2"), True),
        (("--set", "freeze=true", "max_tokens=32"), True),
        (("--set", "max_tokens=32", "weight_decay=0.3", "from_head=false"), True),
        (("--set", "mce.lr=0.1"), True),
        (("--search", "lr=0.1,0.2"), True),
        (("--set", "model=random-tiny"), False),
        (("--set", "from_head=true"), False),
        (("--preset", "paper"), False),
    ],
)
def test_only_model_freeze_and_from_head_choose_the_model(cli, flags, is_frozen):
    data = write_data(Path(), "text", count=90)
    assert cli("sweep", "--task", "text", "--data", data, "--dry-run", *flags) == 0, cli.err
    assert ("random-tiny, frozen" in cli.out) == is_frozen


def test_no_other_model_stands_in_for_the_default_encoder(cli, monkeypatch):
    command = ("train", "--task", "text", "--data", write_data(Path(), "text", count=90))
    assert cli(*command, "--set", "low_model=torch.nn:Embedding") == 2
    assert "from_head=true" in cli.err
    Path("empty").mkdir()
    monkeypatch.setitem(get_task("text").protocol.encoder, "model", "empty")
    assert cli(*command) == 2 and "has no safetensors" in cli.err and not cli.trained


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("low_layer=1",), "Add --set freeze=true"),
        (("freeze=true", "augment=true"), "To use augment, add"),
        (("freeze=true", "from_head=true"), "needs freeze=false"),
        (("freeze=true", "--search", "image_size=16:64"), "list its values"),
        (("lr=0.1", "--search", "freeze=true,false"), "in two studies"),
    ],
)
def test_settings_that_do_not_fit_together_are_refused(cli, flags, message):
    assert cli("sweep", *smoke("image", *flags, count=30), "--dry-run") == 2 and message in cli.err


def test_damaged_features_are_made_again(cli):
    flags = smoke("image", "freeze=true", "max_steps=2", count=45)

    def predictions(seed):
        assert cli("train", "--method", "none", *flags, "--seed", seed, "--out", "out") == 0
        return mce.load("out").predict_proba("metadata.csv").tolist()

    expected = predictions(1)
    shutil.rmtree("out")
    predictions(0)
    patterns = ("*.json", "encoder/*.safetensors", "splits/train/*")
    found = kinds(*(f"store/data/*/features/*/{pattern}" for pattern in patterns))
    assert len(found) == 4
    for case in each_damage(found):
        assert predictions(1) == expected, case


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["image", "text"])
@pytest.mark.parametrize("switch", ["freeze=true", "from_head=true"])
def test_what_a_gpu_encodes_deploys_on_a_cpu(cli, tmp_path, kind, switch):
    more = ["augment=true"] if (kind, switch) == ("image", "from_head=true") else []
    assert cli("train", *smoke(kind, switch, *more), "--out", "out") == 0, cli.out + cli.err
    assert_deploys_as_scored(cli, tmp_path, tmp_path / "metadata.csv", 0.02)
