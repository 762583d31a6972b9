"""An encoder is read as its publisher says, from one commit, and only on texts that it can read."""

import json
import shutil
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
import transformers
from huggingface_hub import constants, errors

import mce
from mce import InputError
from mce.spec import resolve_settings
from mce.tasks import get_task, hub
from mce.tasks.images import normalised
from mce.tasks.own.embedding import embedding_of
from mce.tasks.source import Prepared
from tests.tasks import checkpoints
from tests.tasks.checkpoints import SIZES
from tests.tasks.own_files import write_data
from tests.tasks.prepared import recipe_for

TEXTS = ["oak elm", "w1 w2 w3 w4 ash"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def frozen(kind, model, **settings):
    settings = {"model": str(model), "freeze": True, **settings}
    get_task(kind).models.check(settings)
    return get_task(kind).models.bind(Prepared({}, recipe_for(2)), settings)


def features(model, **settings):
    task = frozen("text", model, max_tokens=16, **settings)
    return task.encoder().eval()(task.inputs(pa.table({"text0": TEXTS})))["last"]


def token_states(folder, prompt="", cls=transformers.AutoModel):
    """Each text alone, with no padding."""
    model, tokenizer = (
        cls.from_pretrained(folder),
        transformers.AutoTokenizer.from_pretrained(folder),
    )
    return [model(**tokenizer(prompt + text, return_tensors="pt"))[0][0] for text in TEXTS]


def state(folder, pooling, **others):
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    (folder / "config_sentence_transformers.json").write_text(json.dumps(others))


@pytest.mark.parametrize(
    ("pooling", "oracle"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda s: s[0]),
        ({"pooling_mode": "lasttoken"}, lambda s: s[-1]),
        ({"pooling_mode": ["max", "mean"]}, lambda s: torch.cat([s.amax(0), s.mean(0)])),
        ({"pooling_mode_mean_sqrt_len_tokens": True}, lambda s: s.mean(0) * len(s) ** 0.5),
        (
            {"pooling_mode_weightedmean_tokens": True},
            lambda s: s.repeat_interleave(torch.arange(1, len(s) + 1), 0).mean(0),
        ),
    ],
)
def test_a_text_gets_the_stated_prompt_and_pooling(tmp_path, pooling, oracle):
    prompts = {"query": "w8 ", "Classification": "w9 "}
    state(checkpoints.encoder(tmp_path), pooling, prompts=prompts, default_prompt_name="query")
    expected = torch.stack([oracle(states) for states in token_states(tmp_path, "w9 ")])
    torch.testing.assert_close(features(tmp_path), expected)


def test_e5_gets_the_prompt_of_its_model_card():
    assert embedding_of("intfloat/e5-small-v2").prompt == "query: "
    assert embedding_of("bert-base-uncased").prompt == ""


@pytest.mark.parametrize("kind", ["Bert", "Roberta", "XLMRoberta", "T5"])
def test_a_text_encoder_needs_no_part_that_is_never_read(tmp_path, kind):
    cls = transformers.T5EncoderModel if kind == "T5" else transformers.AutoModel
    if kind == "T5":
        cls.from_pretrained(checkpoints.t5(tmp_path)).save_pretrained(tmp_path)
    else:
        checkpoints.encoder(tmp_path, kind)
    expected = torch.stack([states.mean(0) for states in token_states(tmp_path, cls=cls)])
    torch.testing.assert_close(features(tmp_path), expected)


@pytest.mark.parametrize("kind", ["ViTMAE", "DINOv3ViT"])
def test_an_image_encoder_needs_no_classifier(tmp_path, kind):
    sizes = SIZES | {"image_size": 32, "patch_size": 8, "initializer_range": 0.3}
    if kind == "ViTMAE":
        small = {"decoder_hidden_size": 16, "decoder_num_hidden_layers": 1, "mask_ratio": 0.75}
        model = transformers.ViTMAEForPreTraining(transformers.ViTMAEConfig(**sizes, **small))
        backbone, options = model.vit, {"noise": torch.arange(16.0).expand(2, 16)}
    else:
        config = transformers.DINOv3ViTConfig(num_register_tokens=4, **sizes)
        backbone = model = transformers.DINOv3ViTModel(config)
        options = {}
    model.save_pretrained(tmp_path)
    backbone.config.mask_ratio, images = 0.0, checkpoints.photos(32)
    states = backbone.eval()(normalised(images), **options).last_hidden_state
    found = frozen("image", tmp_path, image_size=32).encoder().eval()(images)
    torch.testing.assert_close(found["last"], states[:, 0])
    grid = states[:, -16:].view(2, 4, 4, -1)
    torch.testing.assert_close(
        found["edge"], (grid.sum((1, 2)) - grid[:, 1:3, 1:3].sum((1, 2))) / 12
    )


def test_a_study_keeps_to_its_commit_when_the_hub_moves_on(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--us--moving"

    def publish(commit):
        folder = checkpoints.encoder(repository / "snapshots" / commit)
        state(folder, {})
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs/main").write_text(commit)
        hub._ask_for_commit.cache_clear()  # as in a new process
        settings = resolve_settings("text", "none", "quick", {"model": "us/moving", "freeze": True})
        return folder, settings

    (first, old), (_, new) = publish("a" * 40), publish("b" * 40)
    assert (old["model_commit"], new["model_commit"]) == ("a" * 40, "b" * 40)
    assert len({str(get_task("text").models.encoder_settings(each)) for each in (old, new)}) == 2
    torch.testing.assert_close(features("us/moving", model_commit="a" * 40), features(first))

    shutil.rmtree(repository / "snapshots" / ("b" * 40) / "1_Pooling")
    with pytest.raises(InputError, match="Cannot load the model 'us/moving'"):
        features("us/moving", model_commit="b" * 40)  # its pooling is unknown, not the default


def test_a_gated_model_says_so(monkeypatch):
    def refuse(*arguments, **options):
        answer = httpx.Response(401, request=httpx.Request("GET", "http://127.0.0.1/"))
        raise errors.GatedRepoError("401", response=answer)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(InputError, match=r"'us/closed' is gated.*HF_TOKEN"):
        resolve_settings("text", "none", "quick", {"model": "us/closed"})


@pytest.mark.filterwarnings("ignore:.text. is empty")
def test_a_saved_model_keeps_its_prompt_and_pooling_and_takes_strings(cli, no_figures, tmp_path):
    folder = checkpoints.encoder(tmp_path / "pretrained", initializer_range=0.5)
    state(folder, {"pooling_mode": "max"}, prompts={"classification": "w9 "})
    data = write_data(tmp_path, "text", count=90)
    settings = ("--set", "freeze=true", f"model={folder}", "max_tokens=16")
    flags = ("--task", "text", "--data", data, "--preset", "smoke", "--out", "out")
    assert cli("train", "--method", "none", *flags, *settings) == 0, cli.err
    last = torch.stack([states.amax(0) for states in token_states(folder, "w9 ")])
    shutil.rmtree(folder)

    model = mce.load("out")
    expected = model._saved.fitted.network({"last": last}, with_low=False)
    expected = model._saved.fitted.probabilities(expected).detach()
    for given in (TEXTS, np.array(TEXTS), pd.Series(TEXTS, index=[5, 3])):
        np.testing.assert_allclose(model.predict_proba(given), expected, atol=1e-5)
    assert len(model.predict(["", "oak", ""])) == 3
    with pytest.raises(InputError, match="must be a string, and the one at index 1"):
        model.predict(["oak", 3])


def test_texts_that_the_vocabulary_cannot_read_are_refused_before_encoding(cli, no_figures):
    folder = checkpoints.encoder(Path("english"))
    checkpoints.tokenizer(folder, end=True, pad_token="<pad>", unk_token="<unk>")
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=200)
    texts = ["".join(rng.choice(list("山水风云花草"), 11)) + "好坏"[label] for label in labels]
    pd.DataFrame({"text": texts, "label": labels}).to_csv("rows.csv", index=False)
    command = ("train", "--task", "text", "--data", "rows.csv", "--preset", "smoke", "--out", "out")

    assert cli(*command, "--set", "freeze=true", "model=./english", "max_tokens=16") == 2
    assert "100% of their tokens" in cli.err and "multilingual" in cli.err
    assert "median one has 12 characters" in " ".join(cli.out.split())
    assert not list(Path("out").rglob("features"))

    # A vocabulary that is learned from the texts knows each character.
    assert cli(*command, "--method", "no-ci", "--set", "max_steps=40") == 0, cli.err
    scores = pd.read_parquet("out/results.parquet").set_index(["split", "metric"]).value
    assert scores["id_test", "low_accuracy"] > 0.9
