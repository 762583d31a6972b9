"""Every form of the same data trains the same model, and what cannot train says what to do."""

import datasets
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset
from transformers import BatchEncoding, BertConfig, BertForSequenceClassification

from mce import InputError, Trainer
from tests.toy import flat, high_model, make, models

X, Y, _ = make(60, 0.9, seed=0)
PAIRS = TensorDataset(torch.tensor(X), torch.tensor(Y))
FRAME = pd.DataFrame(X.astype(float), columns=["a", "b", "c"], index=np.arange(60)[::-1])
TOKENS = [[2 + label, 5, 6, 7][: 1 + index % 4] for index, label in enumerate(Y.tolist())]
TOKEN_PAIRS = list(zip(TOKENS, Y, strict=True))
MASKS = [[1] * len(ids) for ids in TOKENS]


def trainer(*modules, **settings):
    return Trainer(*modules or models(), max_steps=3, batch_size=20, progress=False, **settings)


def table(**columns):
    return datasets.Dataset.from_dict(columns)


@pytest.mark.parametrize(
    "arguments",
    [
        lambda: (X, Y),
        lambda: (X.astype(float), Y[:, None].astype(bool)),
        lambda: (X.tolist(), Y.tolist()),
        lambda: (torch.tensor(X).double(), torch.tensor(Y)),
        lambda: (list(zip(X.astype(float), Y, strict=True)),),
        lambda: (FRAME, pd.Series(Y, index=FRAME.index)),
        lambda: (FRAME.assign(label=Y),),
        lambda: (FRAME.assign(target=Y), "target"),
        lambda: (FRAME.assign(target=Y), pd.Series(Y, name="target")),
        lambda: (table(x=X, label=Y),),
        lambda: (table(x=-X, label=Y).with_transform(lambda r: r | {"x": -np.array(r["x"])}),),
        lambda: (table(x=X, labels=Y).with_format("torch"),),
        lambda: (table(a=X[:, 0], b=X[:, 1], target=Y, c=X[:, 2]), "target"),
    ],
)
def test_each_form_trains_as_a_dataset_of_tensors_does(arguments):
    expected, given = trainer().fit(PAIRS), arguments()
    found = trainer().fit(*given, monitor={"same": given if len(given) == 2 else given[0]})
    assert torch.equal(found.predict(given[0]), expected.predict(PAIRS))
    assert found.evaluate(*given) == expected.evaluate(PAIRS)
    assert found.history[-1]["same_accuracy"] == expected.evaluate(PAIRS)["accuracy"]


def test_a_frames_columns_are_matched_by_name_even_after_loading(tmp_path):
    fitted = trainer().fit(FRAME, Y)
    fitted.save(tmp_path / "model")
    loaded = trainer().load(tmp_path / "model")
    shuffled = FRAME[["c", "a", "b"]].assign(note="text")
    assert torch.equal(loaded.predict(shuffled), fitted.predict(X))
    with pytest.raises(InputError, match="trained on the column 'b'"):
        loaded.predict(FRAME[["a", "c"]])


class Bag(nn.Module):
    def __init__(self, padding=1):
        super().__init__()
        self.words = nn.EmbeddingBag(8, 2, padding_idx=padding)

    def forward(self, input_ids):
        return {"logits": self.words(input_ids), "other": None}


def bert():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = BertConfig(vocab_size=8, num_hidden_layers=1, pad_token_id=1, **sizes)
    return BertForSequenceClassification(config)


@pytest.mark.parametrize(
    ("high", "arguments"),
    [
        (Bag, lambda: (TOKENS, Y)),
        (Bag, lambda: (TOKEN_PAIRS,)),
        (Bag, lambda: ([(BatchEncoding({"input_ids": t}), y) for t, y in TOKEN_PAIRS],)),
        (bert, lambda: (BatchEncoding({"input_ids": TOKENS, "attention_mask": MASKS}), Y)),
        (bert, lambda: (table(text=["a"] * 60, input_ids=TOKENS, attention_mask=MASKS, label=Y),)),
    ],
)
def test_token_ids_are_padded_so_that_the_models_do_not_see_it(high, arguments):
    torch.manual_seed(0)
    fitted = trainer(high(), Bag()).fit(*arguments())
    alone = [fitted.model.predict(torch.tensor([ids])) for ids in TOKENS[:8]]
    torch.testing.assert_close(fitted.predict(arguments()[0])[:8], torch.cat(alone))


class Stream(IterableDataset):
    def __len__(self):
        return 60

    def __iter__(self):
        return iter(PAIRS)


def normalising():
    return nn.Sequential(nn.BatchNorm1d(3), high_model()), nn.Linear(3, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.fit(PAIRS, PAIRS), "monitor={'val': val}"),
        (lambda t: t.fit(list(PAIRS), list(PAIRS)[:9]), "monitor={'val': val}"),
        (lambda t: t.fit(PAIRS, DataLoader(PAIRS)), "monitor={'val': val}"),
        (lambda t: t.fit(*[table(x=X, label=Y)] * 2), "monitor={'val': val}"),
        (lambda t: t.fit(FRAME.assign(label=Y), FRAME.assign(label=Y)), "monitor={'val': val}"),
        (lambda t: t.fit((X, Y), (X, Y)), "monitor={'val': val}"),
        (lambda t: t.fit(PAIRS, monitor=PAIRS), "monitor={'val': val}"),
        (lambda t: t.fit(Stream()), "random access"),
        (lambda t: t.fit(table(x=X, label=Y).to_iterable_dataset()), "without streaming"),
        (lambda t: t.fit(iter(PAIRS)), "random access"),
        (lambda t: t.fit(datasets.DatasetDict(train=table(x=X))), "splits train. Pass one"),
        (lambda t: t.fit("data.csv"), "mce.train"),
        (lambda t: t.fit(X), r"fit\(X, y\)"),
        (lambda t: t.fit(X, Y[:50]), "50 labels for 60 examples"),
        (lambda t: t.fit(X, np.eye(2)[Y]), "one-hot"),
        (lambda t: t.fit(X, np.array(["cat", "dog"])[Y]), "Map names to numbers"),
        (lambda t: t.fit(X.astype(int), Y), "torch.int64 of shape .1, 3.*floats"),
        (lambda t: t.fit(X[:, :2], Y), "fail on this data.*shape .1, 2"),
        (lambda t: t.fit(X.astype(str), Y), "not an array of numbers"),
        (lambda t: t.fit(scipy.sparse.csr_matrix(X), Y), "toarray"),
        (lambda t: t.fit([x[: 2 + y] for x, y in zip(X, Y, strict=True)], Y), "differ in shape"),
        (lambda t: t.fit(FRAME), "None of the columns is called `label`"),
        (lambda t: t.fit(FRAME, "d"), "Unknown column 'd'"),
        (lambda t: t.fit(FRAME.assign(c="red"), Y), "column 'c' does not hold only numbers"),
        (lambda t: t.fit(FRAME.where(FRAME.a != FRAME.a.iloc[7]), Y), "Example 7 .*NaN"),
        (lambda t: trainer(Bag(None), Bag(None)).fit(TOKENS, Y), "padding_idx"),
        (lambda t: trainer(bert(), Bag()).fit(TOKENS, Y), "attention_mask"),
        (lambda t: trainer(optimizer=torch.optim.SGD(Bag().parameters())), "lambda parameters"),
        (lambda t: trainer(scheduler=object()), "lambda optimizer"),
        (lambda t: trainer(*normalising(), micro_batch_size=1).fit(X, Y), "micro_batch_size to 3"),
    ],
)
def test_what_cannot_train_is_refused_with_the_fix(call, message):
    modules = models()
    before = flat(*modules)
    with pytest.raises(InputError, match=message):
        call(trainer(*modules))
    assert torch.equal(before, flat(*modules))
