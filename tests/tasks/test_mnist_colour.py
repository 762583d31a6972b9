"""Coloured MNIST follows Nam et al. (2020)."""

import numpy as np
import pytest

from mce.tasks.mnist import colour
from mce.tasks.mnist.colour import COLOURS, ColouredMNIST


@pytest.fixture(autouse=True)
def digits(monkeypatch):
    """In place of MNIST. The first pixel is white, and the next two number the image."""

    def made_up(path, part="train"):
        numbers = np.arange(7000) if part == "train" else 7000 + np.arange(2000)
        images = np.zeros((len(numbers), 28, 28), np.uint8)
        images[:, 0, :3] = np.stack([np.full_like(numbers, 255), *divmod(numbers, 256)], 1)
        return images, (numbers % 10).astype(np.uint8)

    monkeypatch.setattr(colour, "full_digits", made_up)


def tables(task):
    return {name: build()[0] for name, build in task.source("quick", None).splits.items()}


@pytest.mark.parametrize("share", [0.01, 0.05])
def test_that_share_has_another_classs_colour_and_test_colours_are_uniform(share):
    task = ColouredMNIST(share)
    splits = tables(task)
    for name in ("train", "ood_test"):
        batch = task.decode(splits[name])
        painted = batch.inputs[:, :, 0, 0].numpy()
        marks = np.linalg.norm(painted[:, None] - COLOURS, axis=2).argmin(1)
        assert (painted - COLOURS[marks]).std() == pytest.approx(0.005, rel=0.1)
        assert batch.groups.tolist() == batch.bias.argmax(1).tolist() == marks.tolist()
        assert not batch.inputs[:, :, 1:].any()
        counts = np.bincount(10 * batch.labels.numpy() + marks, minlength=100).reshape(10, 10)
        if name == "train":
            assert counts.diagonal().tolist() == [round(200 * (1 - share))] * 10
        else:
            assert (counts == 20).all()


def test_no_digit_is_in_two_of_train_dev_and_test():
    found = {name: set(t["digit"].to_pylist()) for name, t in tables(ColouredMNIST(0.01)).items()}
    assert [len(found[name]) for name in ("train", "id_dev", "id_test")] == [2000, 5000, 2000]
    assert (found["id_dev"], found["id_test"]) == (found["ood_dev"], found["ood_test"])
    assert len(set.union(*found.values())) == 9000


def test_a_strength_gives_the_task_of_that_share_and_a_draw_keeps_the_test_set():
    task = ColouredMNIST(0.01)
    assert tables(task.with_data({"shortcut_strength": 0.95})) == tables(ColouredMNIST(0.05))
    usual, drawn = tables(task), tables(task.with_data({"data_draw": 1}))
    assert [name for name in usual if usual[name] == drawn[name]] == ["id_test", "ood_test"]
