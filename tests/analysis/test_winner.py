"""Each study keeps its model, whichever has `model/`."""

import itertools
import shutil
import tarfile
from pathlib import Path

import pytest

import mce
from mce.storage import Folder
from tests.processes import ROOT
from tests.release.cases import STORES
from tests.tasks.own_files import write_data

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def released():
    with tarfile.open(ROOT / "tests/release/written.tar.gz") as archive:
        archive.extractall(filter="data")


def flags(kind, data, out="out"):
    return "--task", kind, "--preset", "smoke", "--data", data, "--out", out


def predicted(cli, data, *model):
    assert cli("predict", *model, "--data", data) == 0, cli.err
    return Path("predictions.csv").read_text()


@pytest.mark.parametrize("command", ["train", "audit"])
def test_a_later_study_says_where_the_earlier_model_is(cli, command):
    data = write_data(Path(), "table", count=150)
    sweep = ("sweep", *flags("table", data), "--trials", 1, "--seeds", 1)
    for _ in range(2):
        assert cli(*sweep) == 0 and "takes the place" not in cli.out
    study = Path("out/store/latest").read_text()
    first, probabilities = predicted(cli, data, "out"), mce.load("out").predict_proba(data)

    assert cli(command, *flags("table", data), "--seed", 7) == 0
    kept = Path("out/studies", study, "model").absolute()
    assert f"the model of {study}, which is in {kept}" in cli.out
    assert predicted(cli, data, "out") != first
    assert predicted(cli, data, "out", "--study", "sweep") == predicted(cli, data, kept) == first
    for _ in ("from its folder", "from the store"):
        for model in (mce.load("out", study=study), mce.open_study("out", study).model):
            assert (model.predict_proba(data) == probabilities).all()
        shutil.rmtree(kept, ignore_errors=True)
    assert cli("predict", "out", "--study", "other", "--data", data) == 2 and study in cli.err


@pytest.mark.parametrize("with_store", [True, False])
def test_a_model_that_the_release_left_is_kept(cli, released, with_store):
    out, study = Path("stores/text"), "train-1a5edc06"
    first = predicted(cli, "text.csv", out)
    assert predicted(cli, "text.csv", out, "--study", study) == first
    if not with_store:
        shutil.rmtree(out / "store")
    assert cli("train", *flags("table", "table.csv", out)) == 0
    kept = cli.out.partition("which is in ")[2].split()[0]
    assert (study in kept) == with_store and predicted(cli, "text.csv", kept) == first
    assert not list(out.glob("model/encoder/*"))


def test_the_releases_weights_have_no_checksum_and_so_never_replace_its_model(cli, released):
    good = Path("stores/pruned/model/model.safetensors").read_bytes()
    for weights in Path("stores/pruned").glob("store/runs/*/*.weights.safetensors"):
        weights.write_bytes(weights.read_bytes()[:-8] + b"flipped!")
    assert cli(*STORES["pruned"].split(), "--out", "stores/pruned") == 0 and not cli.trained
    assert Path("stores/pruned/model/model.safetensors").read_bytes() == good


def test_a_kill_at_any_write_leaves_one_whole_model(cli, released, monkeypatch):
    command = ("train", *flags("text", "text.csv"), "--seed", 7)
    shutil.copytree("stores/text", "out")
    old = predicted(cli, "text.csv", "out")
    cli(*command)
    new, write = predicted(cli, "text.csv", "out"), Folder.write
    for allowed in itertools.count():
        for name in ("model", "studies"):
            shutil.rmtree(f"out/{name}")
            shutil.copytree(f"stores/text/{name}", f"out/{name}")
        writes = itertools.count()

        def write_or_stop(folder, name, content, writes=writes, allowed=allowed):
            if folder.path.endswith("/model") and next(writes) == allowed:
                raise KeyboardInterrupt
            write(folder, name, content)

        monkeypatch.setattr(Folder, "write", write_or_stop)
        if cli(*command) == 0:
            break
        assert predicted(cli, "text.csv", "out") == old
    assert allowed > 8 and predicted(cli, "text.csv", "out") == new != old
