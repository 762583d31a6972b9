from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image

from mce import InputError
from mce.tasks.animals.imagenet import CLASSES, WORDNET, animal_of, find_photos
from mce.tasks.animals.models import Crop, MaxConvolution, ResNet, ResNetConfig
from mce.tasks.animals.patches import SUBSETS, PatchNet
from mce.tasks.animals.splits import SCALES, draw
from mce.tasks.animals.task import AnimalsData, PreparedAnimals
from tests.tasks.prepared import prepared

DATA, TASK = AnimalsData(), PreparedAnimals(ResNetConfig())


@pytest.mark.parametrize(
    ("wnid", "animal"),
    [
        ("n01443537", "fish"),  # goldfish
        ("n02655020", "fish"),  # puffer
        ("n01518878", "bird"),  # ostrich
        ("n02056570", "bird"),  # king penguin
        ("n01742172", "snake"),  # boa constrictor
        ("n02099601", "dog"),  # golden retriever
        ("n02279972", "insect"),  # monarch
        ("n02391049", "ungulate"),  # zebra
        ("n02114367", None),  # timber wolf
        ("n01773157", None),  # garden spider
        ("n02066245", None),  # grey whale
        ("n02504458", None),  # African elephant
    ],
)
def test_classes_follow_wordnet(wnid, animal):
    assert animal_of(wnid) == animal


def test_the_paper_draw_is_fixed_disjoint_and_balanced():
    photos = {name: [f"{name}{i}" for i in range(20_800)] for name in CLASSES}
    counts, drawn = draw(photos, SCALES["paper"].per_class)
    assert counts == {"train": 10_000, "id_dev": 3_000, "id_test": 7_000}
    assert len({name for part in drawn.values() for name, _ in part}) == 120_000
    for split, part in drawn.items():
        assert np.bincount([label for _, label in part]).tolist() == [counts[split]] * 6
        assert all(name.startswith(CLASSES[label]) for name, label in part)
    assert drawn == draw(photos, SCALES["paper"].per_class)[1]


def imagenet(root):
    """Each class's photos are one grey, saved in each of ImageNet's odd ways."""
    for label, name in enumerate(CLASSES):
        for part in ("train", "val"):
            folder = Path(root, "ILSVRC/Data/CLS-LOC", part, WORDNET[name][0][0])
            folder.mkdir(parents=True)
            (folder / "._0.JPEG").write_text("resource fork")
            for index in range(30 * (part == "train")):
                mode, kind = [("RGB", "JPEG"), ("L", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "PNG")][
                    index % 4
                ]
                image = Image.new("RGB", (40 + index, 50), (40 * label,) * 3).convert(mode)
                image.save(folder / f"{index}.JPEG", kind)
    return str(root)


def test_an_imagenet_folder_reads_with_its_oddities(tmp_path):
    source = DATA.source("smoke", imagenet(tmp_path))
    for split, build in source.splits.items():
        batch = TASK.decode(*build())
        assert len(batch.labels) == 6 * SCALES["smoke"].per_class[split]
        assert (batch.inputs.flatten(1) - 40 * batch.labels[:, None]).abs().max() <= 3
    photo = next(tmp_path.glob("**/train/*/0.JPEG"))
    photo.write_bytes(photo.read_bytes()[:200])
    changed = DATA.source("smoke", str(tmp_path))
    assert changed.fingerprint != source.fingerprint
    with pytest.raises(InputError, match=rf"Cannot read the image.*{photo.parent.name}/0\.JPEG"):
        [list(build()) for build in changed.splits.values()]


def test_missing_photos_are_named_with_their_address(tmp_path):
    with pytest.raises(InputError, match=r"no training folder.*image-net\.org"):
        find_photos(str(tmp_path))
    (tmp_path / "n01440764").mkdir()
    (tmp_path / "n01440764/a.JPEG").touch()
    with pytest.raises(InputError, match=r"no photos of insect \(such as n02165105\), dog"):
        find_photos(str(tmp_path))


def test_a_patch_sees_nine_by_nine_pixels():
    torch.manual_seed(0)
    pixels = torch.randn(4, 3, 41, 41, requires_grad=True)
    PatchNet(8).eval().patches(pixels)[:, :, 2, 1].sum().backward()
    expected = torch.zeros(41, 41, dtype=torch.bool)
    expected[16:25, 8:17] = True
    assert torch.equal(pixels.grad.abs().sum((0, 1)) > 0, expected)


def test_the_high_head_is_torchvisions_resnet_and_the_trunk_runs_once():
    model, calls = ResNet(64).eval(), []
    images = torch.randint(256, (2, 32, 32, 3), dtype=torch.uint8)
    theirs = torchvision.models.resnet18(num_classes=6).eval()
    theirs.load_state_dict(model.net.state_dict())
    TASK.pair(model)
    model.net.conv1.register_forward_hook(lambda *_: calls.append(1))
    torch.testing.assert_close(model(images)[0], theirs(Crop().eval()(images)))
    assert calls == [1]


@pytest.mark.parametrize("stage", [1, 2, 3])
def test_the_branch_reads_the_trunk_up_to_its_stage(stage):
    model, _ = PreparedAnimals(ResNetConfig(channels=4, low_branch=stage)).pair(ResNet(4))
    model(torch.randint(256, (4, 32, 32, 3), dtype=torch.uint8))[1].sum().backward()
    layers = [getattr(model.net, f"layer{number}") for number in range(1, 5)]
    assert [layer[1].conv2.weight.grad is not None for layer in layers] == [
        number <= stage for number in range(1, 5)
    ]


def test_the_branch_has_the_values_and_gradients_of_a_convolution_and_a_maximum():
    torch.manual_seed(0)
    layer, maps = MaxConvolution(5, 9).double(), torch.randn(3, 5, 4, 6).double().requires_grad_()
    plain = torch.conv2d(maps, layer.weight[:, :, None, None], layer.bias).amax((2, 3))
    ours, theirs = (
        (found, *torch.autograd.grad(found.sin().sum(), [maps, *layer.parameters()]))
        for found in (layer(maps), plain)
    )
    torch.testing.assert_close(ours, theirs)


def test_training_crops_are_random_windows():
    rows = torch.arange(32, dtype=torch.uint8)
    images = torch.stack([*torch.meshgrid(rows, rows, indexing="ij"), rows.expand(32, 32)], 2)
    torch.manual_seed(0)
    crops = Crop()(images.expand(200, -1, -1, -1))
    assert crops.shape == (200, 3, 28, 28)
    assert len(crops[:, :2, 0, 0].unique(dim=0)) == 25
    assert (crops[:, 0].diff(dim=1) > 0).all() and (crops[:, 1].diff(dim=2) > 0).all()


def test_the_splits_hold_the_photos_that_few_patches_get_right(tmp_path):
    splits = prepared("imagenet-animals", tmp_path).examples(TASK)
    for name, (parent, share) in SUBSETS.items():
        batch = splits[parent].load(np.arange(len(splits[parent])))
        right = batch.bias.exp()[torch.arange(len(batch.labels)), batch.labels]
        assert splits[name].rows.tolist() == (right < share).nonzero()[:, 0].tolist()
    assert [share for _, share in SUBSETS.values()] == [0.1, 0.05, 0.1, 0.2]
