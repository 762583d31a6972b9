"""Tiny pretrained models in folders, as `save_pretrained` writes them."""

import json

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tests.tasks.own_files import WORDS

SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
HALVES = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}


def vit(folder, **processing):
    config = transformers.ViTConfig(image_size=32, patch_size=8, initializer_range=0.3, **SIZES)
    transformers.ViTForImageClassification(config).save_pretrained(folder)
    transformers.ViTImageProcessor(size=32, **(processing or HALVES)).save_pretrained(folder)
    return folder


def timm_vit(folder):
    """Written by timm itself. Returns the model."""
    import timm

    sizes = {"img_size": 32, "patch_size": 8, "embed_dim": 8, "depth": 2, "num_heads": 2}
    about = {"input_size": (3, 32, 32), "mean": (0.4, 0.5, 0.6), "std": (0.1, 0.2, 0.3)}
    model = timm.create_model("vit_tiny_patch16_224", pretrained_cfg_overlay=about, **sizes)
    timm.models._hub.save_for_hf(model, folder, model_args=sizes, safe_serialization=True)
    return model.eval()


def tokenizer(folder, end=False, **special):
    """Like a decoder's, it adds no token to a text, unless `end`."""
    words = ["<unk>", "</s>", "<pad>", "oak", "elm", "ash", *WORDS]
    core = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if end:
        core.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    names = ["input_ids", "attention_mask"]
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="</s>", model_input_names=names, **special
    ).save_pretrained(folder)
    return len(words)


def decoder(folder, pad_token=None, pad_token_id=None):
    words = tokenizer(folder, **({"pad_token": pad_token} if pad_token else {}))
    config = transformers.LlamaConfig(
        vocab_size=words, pad_token_id=pad_token_id, initializer_range=0.3, **SIZES
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return folder


def t5(folder):
    words = tokenizer(folder, end=True, pad_token="<pad>")
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(
        vocab_size=words, pad_token_id=2, decoder_start_token_id=2, **sizes
    )
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    return folder


def bart(folder):
    words = tokenizer(folder, end=True, pad_token="<pad>")
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
    sizes = {f"{half}_{name}": n for half in ("encoder", "decoder") for name, n in sizes.items()}
    tokens = {"vocab_size": words, "pad_token_id": 2, "eos_token_id": 1}
    config = transformers.BartConfig(d_model=8, init_std=0.3, **tokens, **sizes)
    transformers.BartModel(config).save_pretrained(folder)
    return folder


def encoder(folder, kind="Bert", **options):
    """As after pretraining: with a head for another task, and no pooler."""
    words = tokenizer(folder, end=True, pad_token="<pad>")
    config = getattr(transformers, f"{kind}Config")(
        **{"vocab_size": words, "pad_token_id": 2, **SIZES, **options}
    )
    getattr(transformers, f"{kind}ForMaskedLM")(config).save_pretrained(folder)
    return folder


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def photos(side):
    return torch.randint(256, (2, side, side, 3), dtype=torch.uint8)
