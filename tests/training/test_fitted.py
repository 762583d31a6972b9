"""An evaluation setting works wherever a fitted model does, and a refused file changes nothing."""

import io
import sys

import pytest
import torch
from torch import nn

from mce import InputError, Trainer
from mce.metrics import evaluation
from mce.training.checkpoint import pack, unpack
from tests.bucket import serve_bucket
from tests.processes import S3_KEYS
from tests.toy import ToyData, flat, high_model, models

SETTING = """
from mce.metrics.evaluation.base import EvaluationSetting

class Blend(EvaluationSetting):
    values, description, needs_low = float, "the low model's share", True

    def adjust(self, scores, value):
        return scores.high + value * scores.low

SETTING = Blend()
"""
INPUTS = ToyData(40, seed=1).inputs


def trainer(*modules, **settings):
    return Trainer(*modules or models(dropout=0.3), max_steps=4, progress=False, **settings)


def exported(model):
    shapes = ({0: torch.export.Dim.AUTO},)
    program = torch.export.export(model.for_export(), (INPUTS[:3],), dynamic_shapes=shapes)
    archive = io.BytesIO()
    torch.export.save(program, archive)
    return torch.export.load(io.BytesIO(archive.getvalue()))


@pytest.fixture
def new_setting(tmp_path, monkeypatch):
    def forget():
        evaluation.evaluation_settings.cache_clear()
        evaluation.evaluation_config.cache_clear()

    (tmp_path / "blend.py").write_text(SETTING)
    monkeypatch.setattr(evaluation, "__path__", [*evaluation.__path__, str(tmp_path)])
    forget()
    yield
    del sys.modules[f"{evaluation.__name__}.blend"]
    forget()


def test_a_new_setting_predicts_is_saved_and_is_exported(new_setting, tmp_path):
    plain = trainer().fit(ToyData())
    product = plain.predict(INPUTS) * plain.model.predict_low(INPUTS).float() ** 2
    expected = product / product.sum(1, keepdim=True)
    assert not torch.allclose(expected, plain.predict(INPUTS), atol=0.01)

    trainer(blend=2).fit(ToyData()).save(tmp_path / "model")
    loaded = trainer(*models(dropout=0.3, seed=1)).load(tmp_path / "model")
    torch.testing.assert_close(loaded.predict(INPUTS), expected)
    torch.testing.assert_close(loaded.model.predict(INPUTS), expected)
    torch.testing.assert_close(exported(loaded.model).module()(INPUTS), expected)
    right = expected.argmax(1) == ToyData(40, seed=1).labels
    assert loaded.evaluate(ToyData(40, seed=1))["accuracy"] == right.double().mean()


def test_the_low_model_is_neither_run_nor_exported_unless_a_setting_reads_it():
    high, low = models()
    fitted = trainer(high, low).fit(ToyData())
    expected = fitted.predict(INPUTS)
    low.forward = None
    assert torch.equal(fitted.model.predict(INPUTS), expected)
    program = exported(fitted.model)
    assert not [name for name in program.state_dict if ".low." in name]
    torch.testing.assert_close(program.module()(INPUTS), expected)


@pytest.mark.parametrize(
    ("other", "entries", "message"),
    [
        (lambda: trainer(high_model(0.3), nn.Sequential(nn.Linear(3, 2))), {}, "other models"),
        (lambda: trainer(high_model(0.3, width=5), nn.Linear(3, 2)), {}, "other models"),
        (lambda: trainer(*models(seed=1), diagonal=True), {}, "or settings"),
        (lambda: trainer(*models(seed=1), method="jtt"), {}, "of the method 'mce'"),
        (lambda: trainer(*models(seed=1)), {"to_come": 1}, "sets to_come.*Upgrade"),
    ],
)
def test_a_refused_load_changes_nothing(tmp_path, other, entries, message):
    saved = unpack(other().fit(ToyData()).model.to_bytes(), "model")
    (tmp_path / "model").write_bytes(pack(saved | entries | {"prune": 0.4}))
    modules = models(dropout=0.3)
    fitted = trainer(*modules).fit(ToyData())
    weights, before = flat(*modules), fitted.predict(INPUTS)
    with pytest.raises(InputError, match=message):
        fitted.load(tmp_path / "model")
    assert torch.equal(flat(*modules), weights) and torch.equal(fitted.predict(INPUTS), before)


def test_a_model_is_saved_to_a_bucket_and_loaded_from_it(tmp_path_factory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in S3_KEYS.items():
        monkeypatch.setenv(name, value)
    fitted = trainer().fit(ToyData())
    with serve_bucket(tmp_path_factory.mktemp("s3")) as bucket:
        fitted.save(bucket.uri("models/a.safetensors"))
        assert bucket.unwatched("models").names() == ["a.safetensors"]
        loaded = trainer(*models(dropout=0.3, seed=1)).load(bucket.uri("models/a.safetensors"))
        with pytest.raises(InputError, match="no file s3://studies/models/b"):
            loaded.load(bucket.uri("models/b"))
    assert torch.equal(loaded.predict(INPUTS), fitted.predict(INPUTS))
    assert not list(tmp_path.iterdir())


def test_a_path_that_is_no_file_is_refused(tmp_path):
    fitted = trainer().fit(ToyData())
    with pytest.raises(InputError, match="Cannot write"):
        fitted.save(tmp_path)
    with pytest.raises(InputError, match="Cannot read"):
        fitted.load(tmp_path)
    with pytest.raises(InputError, match="no file"):
        fitted.load(tmp_path / "missing")
