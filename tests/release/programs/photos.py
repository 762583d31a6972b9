import hashlib
from pathlib import Path

import pyarrow.csv
import torch
from torch import nn

from mce.storage import Folder
from mce.tasks.base import Source, Task
from mce.tasks.images import read_images
from mce.training.examples import Batch


class Photos(Task):
    def source(self, preset, path):
        names = ("train", "id_dev", "ood_dev", "id_test", "ood_test")
        files = {name: Path(path, f"{name}.csv") for name in names}  # columns: file, label
        fingerprint = hashlib.sha256(b"".join(map(Path.read_bytes, files.values()))).hexdigest()
        splits = {name: lambda f=f: [pyarrow.csv.read_csv(f)] for name, f in files.items()}
        return Source(fingerprint, splits, "our photos", classes=2)

    def decode(self, rows):  # runs in Ray Data's readers
        images = read_images(Folder.open("/"), rows["file"].to_pylist(), side=32)
        return Batch(images.permute(0, 3, 1, 2) / 255, torch.tensor(rows["label"].to_numpy()))

    def high(self, config):
        return nn.Sequential(nn.Conv2d(3, 8, 5), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 28**2, 2))

    def low(self, config):
        return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))
