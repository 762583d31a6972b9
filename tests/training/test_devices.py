"""Checkpoints move between devices, and batch norm is synchronised without harm to a model.

This file is also the program that the two workers of the last test run.
"""

import copy
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import TensorDataset

from mce import Trainer
from mce.training.batch_norm import synchronised
from mce.training.devices import choose_device, usable_gpus
from tests.toy import ToyData, flat, models


@pytest.mark.parametrize(
    ("cards", "built_for", "count", "device"),
    [
        ([], "sm_80", 0, "cpu"),
        ([(7, 0)], "sm_75 sm_80 compute_120", 0, "cpu"),
        ([(7, 0), (8, 9)], "sm_75 sm_80", 1, "cuda:1"),
        ([(9, 0), (9, 0)], "sm_90a", 2, "cuda"),
        ([(12, 0)], "sm_80 sm_90 compute_90a", 0, "cpu"),
        ([(12, 0)], "sm_80 compute_90", 1, "cuda"),
    ],
)
def test_a_gpu_counts_only_if_torch_has_kernels_for_it(
    monkeypatch, cards, built_for, count, device
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cards))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_capability", cards.__getitem__)
    monkeypatch.setattr(torch.cuda, "get_arch_list", built_for.split)
    assert (usable_gpus(), str(choose_device(None))) == (count, device)


def train(folder, steps, device, scaled=False):
    """`scaled` gives a CPU what `mixed` means on a GPU: half precision and a scaled loss."""
    high, low = models()
    settings = {"precision": "mixed", "batch_size": 64, "max_steps": steps, "patience": None}
    trainer = Trainer(high, low, device=device, checkpoint_dir=folder, progress=False, **settings)
    taken = []
    with pytest.MonkeyPatch.context() as patch:
        if scaled:
            patch.setattr("mce.training.runner.half_precision", lambda *_: torch.float16)
        trainer.fit(ToyData(), callback=lambda step, _: taken.append(step))
    return taken, flat(high, low)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("cpu", False), ("cpu", True)),
        (("cpu", True), ("cpu", False)),
        pytest.param(("cpu",), ("cuda",), marks=pytest.mark.gpu),
        pytest.param(("cuda",), ("cpu",), marks=pytest.mark.gpu),
    ],
    ids=["to a scaled loss", "from a scaled loss", "to a GPU", "from a GPU"],
)
def test_a_mixed_checkpoint_resumes_on_another_device(tmp_path, first, second):
    _, halfway = train(tmp_path, 10, *first)
    taken, resumed = train(tmp_path, 10, *second)
    assert taken == [] and torch.equal(resumed, halfway)
    taken, found = train(tmp_path, 20, *second)
    assert taken == list(range(11, 21))
    assert found.isfinite().all() and not torch.equal(found, halfway)


@pytest.mark.gpu
def test_groups_may_be_on_the_gpu():
    data = ToyData()
    data.inputs, data.labels, data.marks = data.inputs.cuda(), data.labels.cuda(), data.marks.cuda()
    found, expected = (
        Trainer(*models(), method="group-dro", max_steps=3).fit(given).evaluate(given)
        for given in (data, ToyData())
    )
    assert found == pytest.approx(expected)


class Doubled(nn.BatchNorm2d):
    def forward(self, images):
        return 2 * super().forward(images)


def normalising_model(*more):
    from timm.layers import BatchNormAct2d

    torch.manual_seed(0)
    body = [nn.Conv2d(3, 4, 1), BatchNormAct2d(4), nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4), *more]
    return nn.Sequential(*body, nn.Flatten(), nn.Linear(16, 2))


def test_synchronised_layers_compute_the_same_and_are_taken_out_again():
    model, images = normalising_model(Doubled(4)), torch.randn(8, 3, 2, 2)
    own, untouched = list(model.modules()), copy.deepcopy(model)
    with synchronised(model):
        found = model(images)
        converted = [n for n, layer in enumerate(model) if isinstance(layer, nn.SyncBatchNorm)]
    assert converted == [1, 3]
    torch.testing.assert_close(found, untouched(images))
    torch.testing.assert_close(model.state_dict(), untouched.state_dict())
    assert list(model.modules()) == own


def trained_on_a_gpu():
    model = normalising_model()
    own, images = list(model.modules()), torch.randn(64, 3, 2, 2)
    labels = torch.arange(64) % 2
    data = TensorDataset(images + labels[:, None, None, None], labels)
    settings = {"method": "none", "batch_size": 16, "max_steps": 5, "lr": 0.1}
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        Trainer(model, device="cuda:0", progress=False, **settings).fit(data)
    assert list(model.modules()) == own
    return {name: tensor.cpu() for name, tensor in model.state_dict().items()}


@pytest.mark.gpu
def test_two_workers_train_timms_batch_norm_as_one_process_does(tmp_path):
    command = [sys.executable, "-m", "tests.training.test_devices", str(tmp_path)]
    workers = [subprocess.Popen([*command, str(rank)]) for rank in range(2)]
    try:
        assert [worker.wait(timeout=300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    alone = trained_on_a_gpu()
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), alone, atol=1e-3, rtol=0)


if __name__ == "__main__":
    folder, rank = sys.argv[1], int(sys.argv[2])
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    torch.save(trained_on_a_gpu(), f"{folder}/{rank}.pt")
    dist.destroy_process_group()
