import gzip
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from mce import InputError
from mce.data.files import DataFile
from mce.metrics.predictions import Predictions
from mce.storage import Folder
from mce.store.layout import Store
from mce.tasks import get_task
from mce.tasks.mnli.made_up import made_up_pairs
from mce.tasks.mnli.pairs import LABELS, read_pairs
from mce.tasks.mnli.sources import PARTS, locate
from mce.tasks.mnli.vectors import FileVectors, read_vectors
from mce.tasks.word_splitting import split_words
from tests.tasks.prepared import prepared

PAIRS = [
    ('"Open, he said', 'She said "no".', "contradiction"),
    ("Café, n/a", "n/a", "neutral"),
    ("Nobody agreed", "on this one", "-"),
    ('and closed"', "It shut.", "entailment"),
]


def jsonl(folder, part, pairs=PAIRS):
    lines = [json.dumps({"gold_label": y, "sentence1": p, "sentence2": h}) for p, h, y in pairs]
    (folder / f"multinli_1.0_{part}.jsonl").write_text("\n".join(lines))


def zipped(folder, part):
    jsonl(folder, part)
    file = folder / f"multinli_1.0_{part}.jsonl"
    with zipfile.ZipFile(folder / "multinli_1.0.zip", "a") as archive:
        archive.write(file, f"multinli_1.0/{file.name}")
        archive.writestr(f"__MACOSX/multinli_1.0/._{file.name}", "resource fork")
    file.unlink()


def glue(folder, part):
    lines = ["index\tsentence1\tsentence2\tlabel1\tgold_label"]
    lines += [f"{i}\t{p}\t{h}\tneutral\t{y}" for i, (p, h, y) in enumerate(PAIRS)]
    (folder / f"{part}.tsv.gz").write_bytes(gzip.compress("\r\n".join(lines).encode("utf-16")))


def parquet(folder, part, names=LABELS):
    rows = [
        {"premise": p, "hypothesis": h, "label": names.index(y) if y in names else -1}
        for p, h, y in PAIRS
    ]
    about = json.dumps({"info": {"features": {"label": {"names": names}}}})
    table = pa.Table.from_pylist(rows, metadata={"huggingface": about})
    for shard in range(2):
        name = f"{part.replace('dev', 'validation')}-0000{shard}-of-00002.parquet"
        pq.write_table(table.slice(2 * shard, 2), folder / name)


def reordered(folder, part):
    parquet(folder, part, ("contradiction", "entailment", "neutral"))


@pytest.mark.parametrize("write", [jsonl, zipped, glue, parquet, reordered])
def test_every_published_format_gives_the_same_pairs(tmp_path, write):
    (tmp_path / "MNLI").mkdir()
    (tmp_path / "train.txt").write_text("another data set")
    for part in PARTS:
        write(tmp_path / "MNLI", part)
    for files in locate(str(tmp_path), paper=False).parts.values():
        table, dropped = read_pairs(files)
        found = [(r["premise"], r["hypothesis"], LABELS[r["label"]]) for r in table.to_pylist()]
        assert (found, dropped) == ([*PAIRS[:2], PAIRS[3]], 1)


def test_missing_files_are_named_with_their_address(tmp_path):
    jsonl(tmp_path, "train")
    with pytest.raises(InputError, match=r"lacks MNLI's dev_matched and dev_mismatched.*nyu\.edu"):
        locate(str(tmp_path), paper=False)
    for part in PARTS:
        parquet(tmp_path, part)
    (tmp_path / "train-00001-of-00002.parquet").unlink()
    with pytest.raises(InputError, match="comes in 2 files"):
        locate(str(tmp_path), paper=False)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", "sentence1\tsentence2\tgold_label\na\tb\t2", "line 2: the label is '2'"),
        ("a.tsv", "sentence1\tsentence2\tgold_label\na\tb\tc\tneutral", "more cells"),
        ("a.tsv", "sentence1\tsentence2\tgold_label\na\tb", "line 2 has no gold_label"),
        ("a.jsonl", '{"sentence1": "a", "sent', "line 1 is not a JSON object"),
        ("a.parquet", "PAR1", "not a whole Parquet file"),
    ],
)
def test_a_bad_row_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_pairs([DataFile(tmp_path / name)])


@pytest.mark.parametrize("header", ["4 2\n", ""], ids=["fastText", "GloVe"])
def test_word_vectors_fall_back_to_lower_case(tmp_path, header):
    (tmp_path / "v.vec").write_text(f"{header}the 1 2 \n. . . 9 9\nParis 3 4\n. 5 6\n")
    words = ["The", "Paris", ".", "unheard"]
    vectors = FileVectors(read_vectors(DataFile(tmp_path / "v.vec"), words))
    assert vectors(words).tolist() == [[1, 2], [3, 4], [5, 6], [0, 0]]


def test_contractions_part_as_in_the_published_vectors():
    assert split_words("Don’t 'go', it's") == ["Do", "n't", "'", "go", "'", ",", "it", "'s"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return prepared("mnli", tmp_path_factory.mktemp("mnli"))


def test_an_empty_sentence_has_finite_logits(data):
    task = data.open(get_task("mnli"), {"encoder": "random-tiny"})
    rows = pa.table({"premise": ["", "The judge saw"], "hypothesis": ["Yes", ""], "label": [0, 1]})
    assert task.pair(task.high())[1](task.decode(rows).inputs).isfinite().all()


def test_hard_is_what_the_hypothesis_alone_gets_wrong(data):
    splits = data.examples(data.open(get_task("mnli"), {"encoder": "random-tiny"}))
    for part in ("dev", "test"):
        whole, hard = (splits[f"{domain}_{part}"] for domain in ("id", "ood"))
        batch = whole.load(torch.arange(len(whole)).numpy())
        wrong = (batch.bias.argmax(1) != batch.labels).nonzero()[:, 0]
        assert 0 < len(wrong) < len(whole) / 3 and hard.rows.tolist() == wrong.tolist()


def test_hans_counts_neutral_and_contradiction_alike():
    guesses = torch.tensor([[0.4, 0.3, 0.3], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.4, 0.3, 0.3]])
    labels, groups = torch.tensor([0, 1, 1, 1]), torch.tensor([0, 0, 2, 2])
    found = get_task("mnli").protocol.metrics(Predictions(guesses.log(), labels, groups=groups))
    assert found.pop("nll") == pytest.approx(-torch.tensor([0.4, 0.9, 0.9, 0.6]).log().mean())
    assert found == {
        "accuracy": 0.75,
        "lexical_overlap_entailment_accuracy": 1,
        "lexical_overlap_non_entailment_accuracy": 1,
        "constituent_non_entailment_accuracy": 0.5,
    }


def test_a_sweep_on_files_with_an_encoder_folder(cli, no_figures, data, tmp_path):
    opened = data.open(get_task("mnli"), {"encoder": "random-tiny"})
    for part in (opened.high().model, opened.tokenizer):
        part.save_pretrained(tmp_path / "bert")
    for part in PARTS:
        rows = made_up_pairs(part, 90).to_pylist()
        pairs = [(row["premise"], row["hypothesis"], LABELS[row["label"]]) for row in rows]
        jsonl(tmp_path, part, [*pairs, PAIRS[2]])
    (tmp_path / "glove.6B.300d.txt").write_text("the 1 2\njudge 3 4\n")
    (tmp_path / "heuristics_evaluation_set.txt").write_text(
        "gold_label\tsentence1\tsentence2\theuristic\nnon-entailment\tA b .\tB a .\tsubsequence\n"
    )
    flags = ["--task", "mnli", "--preset", "smoke", "--data", tmp_path, "--out", tmp_path / "out"]
    flags += ["--set", f"encoder={tmp_path / 'bert'}", "--seeds", 1, "--trials", 1]
    assert cli("sweep", *flags) == 0
    assert "dropped 1 of 91 pairs" in cli.out
    store = Store(Folder.open(tmp_path / "out"))
    searched, tested = (store.run_folder(cli.trained[index].key) for index in (0, -1))
    assert not any(b"hans" in searched.read(name) for name in searched.names())
    assert any(b"hans" in tested.read(name) for name in tested.names())
    assert store.find(cli.trained[0].key, False).about == {"word_vectors": "glove.6b.300d.txt"}

    (tmp_path / "bert/model.safetensors").rename(tmp_path / "bert/pytorch_model.bin")
    assert cli("sweep", *flags, "--set", "lr=0.1") == 2
    assert "loads no pickles" in cli.err
