import doctest
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mce import InputError
from mce.tasks import get_task
from mce.tasks.vqa import answers
from mce.tasks.vqa.corpus import Corpus
from mce.tasks.vqa.easy import easy_corpus
from mce.tasks.vqa.models import RANDOM_SIZES, Lxmert
from mce.tasks.vqa.splits import Tables
from tests.tasks.prepared import prepared
from tests.tasks.vqa_files import feature_row, features_of, write_vqa


def test_the_examples_run():
    assert doctest.testmod(answers) == (0, 2)


@given(st.lists(st.sampled_from(["yes", "no", "2", "red"]), min_size=10, max_size=10))
def test_scores_are_the_leave_one_out_accuracy(given):
    for answer, score in answers.answer_scores(given).items():
        others = [given[:index] + given[index + 1 :] for index in range(10)]
        assert score == pytest.approx(np.mean([min(1, nine.count(answer) / 3) for nine in others]))


@pytest.mark.parametrize("v2", [False, True], ids=["VQA-CP and LXMERT", "VQA v2 and bottom-up"])
def test_the_published_files_become_batches(tmp_path, v2):
    data = prepared("vqa-cp", tmp_path / "out", write_vqa(tmp_path, v2))
    task, ready = data.open(get_task("vqa-cp"), {"lxmert": "random-tiny"}), data.require()
    candidates = data.tables(ready.side_tables)["answers"].read()["answer"].to_pylist()
    ids = [table.read()["id"].to_pylist() for table in data.tables(ready.files).values()]
    assert [len(part) for part in ids] == [240, 30, 60, 30, 60]
    assert len(set().union(*ids)) == 420

    train = data.examples(task)["train"]
    batch = train.load(np.arange(240))
    row = ids[0].index(next(id for id in ids[0] if id % 15 == 4))  # eight "two", one "1"
    scores = dict(zip(candidates, batch.labels[row].tolist(), strict=True))
    assert {a: s for a, s in scores.items() if s} == pytest.approx({"2": 1, "1": 0.3})
    assert batch.groups[row] == 1 and candidates[train.labels()[row]] == "2"
    expected = torch.from_numpy(features_of(ids[0][row] % 12)).half()
    assert torch.equal(batch.inputs["features"][row], expected)
    assert batch.inputs["boxes"][row, 0].tolist() == pytest.approx([0.1, 0.1, 0.5, 1])
    assert train.mean_scores(len(candidates)) == pytest.approx(batch.labels.mean(0), abs=1e-6)
    of_type = batch.labels[batch.groups == 1].mean(0)
    torch.testing.assert_close(batch.bias[row].sigmoid(), of_type, atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("val2014_obj36.tsv", None, r"lacks val2014_obj36\.tsv.*https"),
        ("val2014_obj36.tsv", feature_row(1), "5 images, such as 3, are not in"),
        ("val2014_obj36.tsv", feature_row(1)[:-20], "line 1 .* cut short"),
        ("vqacp_v2_test_questions.json", None, "lacks vqacp_v2_test_questions.json"),
        ("vqacp_v2_test_questions.json", '[{"question_id"', "not whole JSON"),
        ("vqacp_v2_test_questions.json", '[{"question_id": 1, "question": ""}]', "lacks question"),
        ("vqacp_v2_test_annotations.json", '[{"question_id": 1000}]', "Record 1 of"),
    ],
    ids=range(7),
)
def test_bad_files_are_named(tmp_path, name, content, message):
    file = write_vqa(tmp_path) / name
    file.unlink() if content is None else file.write_text(content)
    with pytest.raises(InputError, match=message):
        prepared("vqa-cp", tmp_path / "out", tmp_path)


def test_the_paper_holds_out_forty_thousand():
    corpus = Corpus("", "", lambda: range(438_183), lambda: range(219_928), None)
    sizes = {name: len(part) for name, part in Tables(corpus, "paper").questions.items()}
    held = {"id_test": 40_000, "id_dev": 10_000, "ood_dev": 40_000}
    assert sizes == held | {"train": 388_183, "ood_test": 179_928}


def test_every_question_type_changes_its_commonest_answer():
    def commonest(questions):
        counts = Counter((q.question_type, *q.scores) for q in questions)
        return {kind: answer for (kind, answer), _ in reversed(counts.most_common())}

    train, test = commonest(easy_corpus().train()), commonest(easy_corpus().test())
    assert len(train) == 10 and all(train[kind] != test[kind] for kind in train)


def test_the_low_model_reads_each_side_before_it_meets_the_other(monkeypatch):
    deeper = RANDOM_SIZES["tiny"] | {"l_layers": 3, "r_layers": 2, "x_layers": 2}
    monkeypatch.setitem(RANDOM_SIZES, "tiny", deeper)
    torch.manual_seed(0)
    model = Lxmert("random-tiny", words=20, feature_size=8, answers=5).eval()
    model.grow_branch(16)
    tokens = [{"input_ids": torch.randint(1, 20, (2, 6))} for _ in range(2)]
    images = [(torch.rand(2, 3, 4), torch.rand(2, 3, 8)) for _ in range(2)]
    first = model.states(tokens[0], *images[0])
    for other, expected in (
        (model.states(tokens[0], *images[1]), [False, True, False]),
        (model.states(tokens[1], *images[0]), [False, False, True]),
    ):
        assert list(map(torch.equal, first, other)) == expected
    model(tokens[0], *images[0])[1].sum().backward()
    layers = model.encoder.encoder
    assert all(p.grad is None for p in layers.x_layers.parameters())
    assert all(
        p.grad is not None for p in (*layers.layer.parameters(), *layers.r_layers.parameters())
    )
