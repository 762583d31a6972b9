"""A transformers or timm checkpoint loads whole or is refused, and gets its own preprocessing."""

import pyarrow as pa
import pytest
import safetensors.torch
import torch
import transformers
from PIL import Image

from mce.errors import InputError
from mce.tasks import get_task
from mce.tasks.base import Prepared
from mce.tasks.images import IMAGENET, normalised
from mce.tasks.own.transformers_models import preprocessing
from mce.tasks.vqa.models import RANDOM_SIZES, Lxmert
from tests.tasks import checkpoints
from tests.tasks.checkpoints import SIZES, edit_config, photos
from tests.tasks.prepared import recipe_for


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def opened(kind, folder, classes=3, **settings):
    """The task and its high-capacity model."""
    models, settings = get_task(kind).models, {"model": str(folder), **settings}
    models.check(settings)
    task = models.bind(Prepared({}, recipe_for(classes)), settings)
    return task, task.high().eval()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("ViT", {}),
        ("ConvNext", {"image_mean": IMAGENET.mean, "image_std": IMAGENET.deviation}),
        ("CLIP", {}),
        ("MobileViT", {}),  # blue first, and no mean
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5}),
        ("ViT", {"do_rescale": False, "do_normalize": False}),
    ],
)
def test_pixels_are_scaled_as_by_the_checkpoints_processor(tmp_path, kind, options):
    processor = getattr(transformers, f"{kind}ImageProcessor")(**options)
    for part in (processor, transformers.ViTConfig()):
        part.save_pretrained(tmp_path)
    images = photos(16)
    pictures = [Image.fromarray(image.numpy()) for image in images]
    expected = processor(pictures, do_resize=False, do_center_crop=False, return_tensors="pt")
    found = normalised(images, preprocessing(str(tmp_path))[0])
    torch.testing.assert_close(found, expected["pixel_values"].float(), atol=5e-4, rtol=1e-4)


def test_a_processor_that_cannot_be_followed_is_refused(tmp_path):
    for part in (transformers.Siglip2ImageProcessor(), transformers.Siglip2Config()):
        part.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="does more than resize an image"):
        preprocessing(str(tmp_path))


def test_a_folder_with_no_processor_gets_imagenets_scaling_and_a_warning(tmp_path):
    (checkpoints.vit(tmp_path) / "preprocessor_config.json").unlink()
    task, model = opened("image", tmp_path, image_size=32)
    assert model.scaling == IMAGENET
    assert "has no image processor" in get_task("image").models.check(task.config.model_dump())[0]


@pytest.mark.parametrize("side", [32, 16, 40])
def test_a_vit_gives_what_transformers_does_at_any_side(tmp_path, side):
    _, model = opened("image", checkpoints.vit(tmp_path), classes=2, image_size=side)
    images, oracle = photos(side), transformers.ViTForImageClassification.from_pretrained(tmp_path)
    pixels = images.permute(0, 3, 1, 2) / 127.5 - 1
    torch.testing.assert_close(model(images), oracle(pixels, interpolate_pos_encoding=True).logits)


@pytest.mark.parametrize("side", [32, 16])
def test_a_timm_model_gives_the_features_that_timm_does(tmp_path, side):
    oracle = checkpoints.timm_vit(tmp_path)
    _, model = opened("image", tmp_path, image_size=side)
    images, head = photos(side), model.model.timm_model.head
    mean, deviation = torch.tensor([[0.4, 0.5, 0.6], [0.1, 0.2, 0.3]])
    oracle.set_input_size((side, side))
    oracle.head = head
    expected = oracle(((images / 255 - mean) / deviation).permute(0, 3, 1, 2))
    assert expected.shape == (2, 3)
    torch.testing.assert_close(model(images), expected)


def test_clips_image_half_is_a_whole_model(tmp_path):
    vision = SIZES | {"image_size": 32, "patch_size": 8}
    whole = transformers.CLIPModel(
        transformers.CLIPConfig(vision_config=vision, text_config=SIZES, projection_dim=4)
    )
    for part in (whole, transformers.CLIPImageProcessor()):
        part.save_pretrained(tmp_path)
    _, model = opened("image", tmp_path, image_size=16)
    torch.testing.assert_close(
        model.model.vision_model.state_dict(), whole.vision_model.state_dict()
    )
    assert model(photos(16)).shape == (2, 3)


def drop_a_tensor(folder):
    file = folder / "model.safetensors"
    tensors = safetensors.torch.load(file.read_bytes())
    del tensors[min(key for key in tensors if ".1." in key)]
    safetensors.torch.save_file(tensors, file)


def cut_short(folder):
    file = folder / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-100])


@pytest.mark.parametrize(
    ("kind", "write"),
    [("image", checkpoints.vit), ("image", checkpoints.timm_vit), ("text", checkpoints.encoder)],
)
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (drop_a_tensor, r"1 of its tensors would be random \(.*\.1\..* is missing"),
        (cut_short, "Cannot load"),
    ],
)
def test_a_damaged_checkpoint_is_refused(tmp_path, kind, write, damage, cause):
    write(tmp_path)
    damage(tmp_path)
    with pytest.raises(InputError, match=cause):
        opened(kind, tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"num_hidden_layers": 3}, "16 of its tensors would be random .*layer.2.* is missing"),
        ({"num_hidden_layers": 1}, "16 of its tensors would be dropped"),
        ({"intermediate_size": 3}, "has another shape"),
        ({"model_type": "electra"}, "would be random"),
        ({"vocab_size": 10}, "has 36 tokens, and the model only 10"),
    ],
)
def test_weights_that_do_not_match_their_configuration_are_refused(tmp_path, change, cause):
    edit_config(checkpoints.encoder(tmp_path), **change)
    with pytest.raises(InputError, match=cause):
        opened("text", tmp_path)


def logits(task, model, *texts):
    return model(task.inputs(pa.table({"text0": texts})))


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (checkpoints.decoder, {}),
        (checkpoints.decoder, {"pad_token": "<pad>"}),
        (checkpoints.decoder, {"pad_token": "<pad>", "pad_token_id": 2}),
        (checkpoints.decoder, {"pad_token": "<pad>", "pad_token_id": 0}),
        (checkpoints.encoder, {}),
        (checkpoints.encoder, {"pad_token_id": 0}),
        (checkpoints.t5, {}),
    ],
)
def test_a_text_is_classified_alike_alone_and_padded(tmp_path, write, options):
    task, model = opened("text", write(tmp_path, **options))
    texts = ["oak elm", "w1 w2 w3 w4 ash", "elm </s> oak", ""]
    alone = torch.cat([logits(task, model, text) for text in texts])
    torch.testing.assert_close(logits(task, model, *texts), alone)
    assert not torch.allclose(alone[0], alone[1], atol=1e-7)


@pytest.mark.parametrize("write", [checkpoints.t5, checkpoints.bart])
def test_an_encoder_and_decoder_classify_as_in_transformers(tmp_path, write):
    task, model = opened("text", write(tmp_path))
    tokens = task.tokenizer(["oak </s> elm", "w1 w2 </s> w3 w4"], padding=True, return_tensors="pt")
    torch.manual_seed(1)
    expected = model.train().model(**tokens).logits
    torch.manual_seed(1)
    assert torch.equal(model(tokens), expected)


def test_lxmert_loads_whole_from_its_pretraining_checkpoint_or_is_refused(tmp_path):
    config = transformers.LxmertConfig(vocab_size=9, visual_feat_dim=4, **RANDOM_SIZES["tiny"])
    config.num_qa_labels = config.num_object_labels = config.num_attr_labels = 3
    whole = transformers.LxmertForPreTraining(config)
    whole.save_pretrained(tmp_path)
    found = Lxmert(str(tmp_path), 9, 4, 3).encoder
    torch.testing.assert_close(found.state_dict(), whole.lxmert.state_dict())
    edit_config(tmp_path, x_layers=2)
    with pytest.raises(InputError, match=r"would be random \(encoder.x_layers.1"):
        Lxmert(str(tmp_path), 9, 4, 3)


def test_a_model_that_must_be_padded_on_the_left_is_refused(tmp_path):
    words = checkpoints.tokenizer(tmp_path, pad_token="<pad>")
    config = transformers.XLNetConfig(vocab_size=words, d_model=8, n_layer=1, n_head=2, d_inner=8)
    transformers.XLNetModel(config).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="mce pads on the right"):
        opened("text", tmp_path)
