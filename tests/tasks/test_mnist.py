import functools
import gzip
import hashlib
import http.server
import threading
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import torch

from mce import InputError
from mce.spec import resolve_settings
from mce.tasks import find_source
from mce.tasks.base import Prepared
from mce.tasks.mnist import digits
from mce.tasks.mnist.bias import COLOURS, PAINTERS
from mce.tasks.mnist.models import Convolution
from mce.tasks.mnist.task import BiasedMNIST
from tests.processes import ROOT, rows

VARIANTS = ["background", "patch", "split"]
FULL = ROOT.parent / "shared/data/mnist"


@functools.cache
def splits(variant):
    task = BiasedMNIST(variant)
    return {
        name: task.decode(build()[0]) for name, build in task.source("quick", None).splits.items()
    }


def read_mark(variant, images):
    def colour(row, column):
        return (images[:, row, column, None].numpy() == COLOURS).all(2).argmax(1)

    return (colour(0, 29) - colour(0, 0)) % 4 if variant == "split" else colour(0, 0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_painted_marks_follow_the_protocol(variant):
    classes, per_class = (4, 2) if variant == "split" else (10, 1)
    for name, batch in splits(variant).items():
        marks = read_mark(variant, batch.inputs)
        table = np.zeros((classes, classes))
        np.add.at(table, (batch.labels, marks), 1)
        size = per_class * (200 if name == "train" else 150)
        assert (table.sum(1) == size).all()
        if name.startswith("ood"):
            assert (table == size / classes).all()
        else:
            assert (table.diagonal() == 0.9 * size).all()
        assert (batch.bias.argmax(1).numpy() == marks).all()
        torch.testing.assert_close(batch.bias.exp().sum(1), torch.ones(len(marks)))


def test_train_dev_and_test_share_no_digit():
    def strokes(name):
        images = splits("background")[name].inputs.numpy()
        return {(image != image[0, 0]).any(2).tobytes() for image in images}

    train, dev, test = map(strokes, ("train", "id_dev", "id_test"))
    assert not (train & dev or train & test or dev & test)


def test_the_data_is_the_same_everywhere():
    found = [hashlib.sha256(splits(v)["train"].inputs.numpy()).hexdigest()[:8] for v in VARIANTS]
    assert found == ["8c7a15dc", "beebcbc2", "d1eca21e"]


def test_which_pixels_are_painted():
    digit = np.zeros((1, 28, 28), np.uint8)
    digit[0, 10, 10:13] = 1, 99, 100
    for variant, offset, kept in (
        ("background", 0, [100]),
        ("split", 1, [100]),
        ("patch", 2, [1, 99, 100]),
    ):
        image = PAINTERS[variant](digit, np.array([3]), np.random.RandomState(0))[0]
        row = image[10 + offset, 10 + offset : 13 + offset]
        assert [pixel[0] for pixel in row if len(set(pixel)) == 1 and pixel[0] != 127] == kept
    assert np.allclose(COLOURS / 255, matplotlib.colormaps["tab10"].colors)


def test_the_paper_preset_is_the_papers():
    expected = {"lr": 0.01, "momentum": 0.9, "optimizer": "sgd", "batch_size": 1000, "w": 0.2}
    expected |= {"alpha": 0.002, "check_every": 20, "patience": 3, "min_gain": 3e-4}
    expected |= {"max_steps": 2000, "dropout": 0.5, "filters": 8, "width": 128, "low_width": 128}
    assert expected.items() <= resolve_settings("mnist-patch", "mce", "paper", {}).items()
    adversary = resolve_settings("mnist-patch", "adversary", "paper", {})
    assert (adversary["w"], adversary["adversary_weight"]) == (0.7, 0.01)


@pytest.mark.skipif(not FULL.exists(), reason="needs MNIST's files")
def test_the_paper_preset_reads_the_published_files():
    source = BiasedMNIST("split").source("paper", str(FULL))
    sizes = [len(source.splits[name]()[0]) for name in ("train", "id_dev", "ood_test")]
    assert sizes == [1600, 8000, 8000]


@pytest.fixture
def tiny_mnist(monkeypatch):
    """Two images, with their checksums in place of MNIST's."""
    files = {digits.IMAGES: bytes(16) + bytes(range(98)) * 16, digits.LABELS: bytes(8) + b"\3\7"}
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    monkeypatch.setattr(digits, "CHECKSUMS", sums)
    return files


@pytest.mark.parametrize("layout", ["{}.gz", "{}", "MNIST/raw/{}", "{0}/{0}"])
def test_files_are_found_as_people_keep_them(tiny_mnist, tmp_path, layout):
    for name, content in tiny_mnist.items():
        path = tmp_path / layout.format(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(content) if layout.endswith("gz") else content)
    assert digits.full_digits(str(tmp_path))[1].tolist() == [3, 7]


def test_missing_and_damaged_files_are_named(tiny_mnist, tmp_path):
    with pytest.raises(InputError, match=r"no train-images-idx3-ubyte\.gz"):
        digits.full_digits(str(tmp_path))
    (tmp_path / f"{digits.IMAGES}.gz").write_bytes(gzip.compress(tiny_mnist[digits.IMAGES])[:-9])
    with pytest.raises(InputError, match="checksum differs"):
        digits.full_digits(str(tmp_path))


def test_the_download_is_checked_and_cached(tiny_mnist, tmp_path, monkeypatch):
    for mirror in ("bad", "good"):
        (tmp_path / mirror).mkdir()
        for name, content in tiny_mnist.items():
            served = content if mirror == "good" else content + b"!"
            (tmp_path / mirror / f"{name}.gz").write_bytes(gzip.compress(served))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        bad, good = (f"http://127.0.0.1:{server.server_port}/{name}/" for name in ("bad", "good"))
        monkeypatch.setattr(digits, "MIRRORS", (bad,))
        with pytest.raises(InputError, match=r"wrong checksum.*--data"):
            digits.full_digits(None)
        assert not list(Path(tmp_path).glob("cache/**/*.gz"))
        monkeypatch.setattr(digits, "MIRRORS", (bad, good))
        digits.full_digits(None)
        server.shutdown()
    assert digits.full_digits(None)[1].tolist() == [3, 7]


@pytest.mark.parametrize(("side", "filters"), [(28, 8), (30, 3), (29, 8), (28, 9)])
def test_the_convolution_has_the_values_and_gradients_of_a_plain_one(side, filters):
    torch.manual_seed(0)
    layer, images = Convolution(3, filters, 7).double(), torch.rand(2, side, side, 3).double()
    plain = torch.conv2d(images.permute(0, 3, 1, 2), layer.weight, layer.bias).relu()
    ours, theirs = (
        (found, *torch.autograd.grad(found.sin().sum(), list(layer.parameters())))
        for found in (layer(images), plain.permute(0, 2, 3, 1))
    )
    torch.testing.assert_close(ours, theirs)


def test_the_shortcuts_strength_and_the_draw_change_only_what_they_name():
    def built(**settings):
        source = find_source("mnist-background", "quick", settings=settings)
        task = BiasedMNIST("background").open(Prepared({}, source.recipe), None)
        return source.fingerprint, {n: task.decode(b()[0]) for n, b in source.splits.items()}

    def strokes(batch):
        return {(image != image[0, 0]).any(2).tobytes() for image in batch.inputs.numpy()}

    usual, default = splits("background"), BiasedMNIST("background").source("quick", None)
    (weak_key, weak), (drawn_key, drawn) = built(shortcut_strength=0.6), built(data_draw=1)
    assert len({weak_key, drawn_key, default.fingerprint}) == 3
    assert built(shortcut_strength=0.9)[0] == default.fingerprint

    assert (
        read_mark("background", weak["train"].inputs) == weak["train"].labels.numpy()
    ).mean() == 0.6
    assert weak["train"].bias.exp().max().item() == pytest.approx(0.6)
    assert torch.equal(weak["ood_test"].inputs, usual["ood_test"].inputs)

    assert all(
        torch.equal(drawn[name].inputs, usual[name].inputs) for name in ("id_test", "ood_test")
    )
    assert len(strokes(drawn["train"]) - strokes(usual["train"])) > 500
    assert not strokes(drawn["train"]) & (strokes(drawn["id_dev"]) | strokes(drawn["id_test"]))


def test_set_takes_the_datas_settings(cli, no_figures, tmp_path):
    given = ("shortcut_strength=1", "data_draw=2", "train_fraction=0.1", "max_steps=1")
    command = ("train", "--task", "mnist-split", "--preset", "smoke", "--method", "pretrained-bias")
    assert cli(*command, "--set", *given, "--out", tmp_path) == 0, cli.err
    scores = {(row["split"], row["metric"]): row["value"] for row in rows(tmp_path)}
    assert scores["id_test", "low_accuracy"] == 1
