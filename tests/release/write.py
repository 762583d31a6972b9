"""How written.tar.gz and expected.json were made, at commit 78374bb. See README.md."""

import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from mce.tasks.animals.imagenet import WORDNET
from mce.training.resume import Checkpoints
from tests.processes import ROOT, values
from tests.release import cases
from tests.tasks.own_files import WORDS, write_csv, write_data
from tests.tasks.vqa_files import write_vqa


def write_own_data():
    for kind in ("table", "text"):
        write_data(Path(), kind, count=90).rename(f"{kind}.csv")
    Path("image").mkdir()
    write_data(Path("image"), "image", count=60)
    for file in Path("image/photos").iterdir():  # coarser noise packs better
        Image.open(file).resize((4, 4)).resize((16, 16), Image.Resampling.NEAREST).save(file)
    Path("photos").mkdir()
    # The docs' task takes paths from the root, and this one leads to the working folder.
    rows = [{"file": f"proc/self/cwd/image/photos/{n}.png", "label": n % 2} for n in range(8)]
    for split in ("train", "id_dev", "ood_dev", "id_test", "ood_test"):
        write_csv(Path(f"photos/{split}.csv"), rows)
    rng = np.random.RandomState(0)
    lines = [
        [*rng.randint(99, size=9), ("Male", "Female")[n // 2 % 2], n, ("<=50K", ">50K")[n % 2]]
        for n in range(120)
    ]
    for name, part in (("adult.data", lines[:100]), ("adult.test", lines[100:])):
        Path(name).write_text("".join(", ".join(map(str, line)) + "\n" for line in part))


def write_published_data():
    for name in ("mnli", "vqa-cp"):
        Path(name).mkdir()
    write_vqa(Path("vqa-cp"))
    for part in ("train", "dev_matched", "dev_mismatched"):
        pair = {"gold_label": "neutral", "sentence1": f"A {part} pair.", "sentence2": "It is."}
        Path(f"mnli/multinli_1.0_{part}.jsonl").write_text(json.dumps(pair))
    Path("mnli/tiny.vec").write_text("pair 0.5 0.25\n")
    for label, runs in enumerate(WORDNET.values()):
        folder = Path("imagenet-animals/train", runs[0][0])
        folder.mkdir(parents=True)
        for index in range(20):
            Image.new("RGB", (8, 8), (40 * label, index, 0)).save(folder / f"{index}.png")


def write_checkpoints():
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.3}
    halves = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    vit = transformers.ViTConfig(image_size=16, patch_size=8, **sizes)
    transformers.ViTForImageClassification(vit).save_pretrained("vit")
    transformers.ViTImageProcessor(size=16, **halves).save_pretrained("vit")
    resnet = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    transformers.ResNetForImageClassification(resnet).save_pretrained("resnet")
    transformers.ConvNextImageProcessor(size={"shortest_edge": 16}).save_pretrained("resnet")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "oak", "elm", "ash", *WORDS]
    bert = transformers.BertConfig(vocab_size=len(words), max_position_embeddings=16, **sizes)
    transformers.BertModel(bert).save_pretrained("bert")
    transformers.BertTokenizer(vocab={w: n for n, w in enumerate(words)}).save_pretrained("bert")


def write_stores(cli):
    for name, command in cases.STORES.items():
        assert cli(*command.split(), "--out", f"stores/{name}") == 0, cli.out + cli.err
        for file in Path("stores", name).rglob("*"):
            if file.suffix in (".html", ".tex", ".db"):
                file.unlink()
    for name, command in cases.MODELS.items():
        assert cli(*command.split(), "--out", "scratch") == 0, cli.out + cli.err
        shutil.copytree("scratch/model", f"models/{name}")
        shutil.rmtree("scratch")
    # Megabytes of weights that no test reads.
    shutil.rmtree("stores/own/model")


def write_interrupted(cli, library):
    assert cli(*cases.INTERRUPTED.split()) == 0
    unbroken = {"/".join(key): value for key, value in values("interrupted").items()}
    shutil.rmtree("interrupted")
    save = Checkpoints.save

    def save_and_stop(self, progress):
        save(self, progress)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        shutil.copytree("stores/pruned/store/data", "interrupted/store/data")
        patch.setattr(Checkpoints, "save", save_and_stop)
        assert cli(*cases.INTERRUPTED.split()) == 130
        with pytest.raises(KeyboardInterrupt):
            library.trainer("checkpoint").fit(library.points())
    return unbroken


def test_write(cli, no_figures, no_estimate, programs, capsys):
    import library

    subprocess.run(["git", "diff", "--exit-code", "78374bb", "--", "mce"], cwd=ROOT, check=True)
    write_own_data()
    write_published_data()
    write_checkpoints()
    write_stores(cli)
    trainer = library.trainer().fit(library.points())
    trainer.save("trainer.safetensors")
    expected = {"interrupted": write_interrupted(cli, library), "trainer": library.results(trainer)}
    with tarfile.open(cases.HERE / "written.tar.gz", "w:gz") as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=lambda info: info.replace(uname="", gname="", deep=False))

    expected["keys"] = {name: cases.keys(study) for name, study in cases.studies().items()}
    expected["commands"] = {command: cases.dry_run(cli, command) for command in cases.COMMANDS}
    expected["scripts"] = {name: cases.dry_run_script(name, capsys) for name in cases.SCRIPTS}
    expected["predictions"] = {model: cases.predictions(cli, model) for model in cases.NEW_DATA}
    expected["library"] = {name: getattr(library, name)() for name in cases.LIBRARY}
    (cases.HERE / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
