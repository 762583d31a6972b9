"""`keep_best`: a training ends with the weights of its best check."""

import pytest
import torch

from mce import InputError, Trainer
from tests.toy import ToyData, models

TRAIN, DEV = ToyData(100), ToyData(100, seed=1)
# Training only makes these worse.
CONTRARY = (DEV.inputs, 1 - DEV.labels)


def trainer(method="none", **settings):
    common = {"max_steps": 12, "check_every": 3, "lr": 0.1, "patience": None, "progress": False}
    return Trainer(*models(), method=method, **common | settings)


def best_at(number):
    """A merit that peaks at this check."""
    checks = iter(range(1, 100))
    return lambda predictions: -abs(next(checks) - number)


@pytest.mark.parametrize("method", ["none", "mce", "lff"])
def test_it_ends_as_a_training_that_stopped_at_the_best_check(method):
    kept = trainer(method, keep_best=True).fit(TRAIN, monitor={"val": DEV}, merit=best_at(2))
    assert (kept.summary["kept_step"], kept.summary["steps"]) == (6, 12)
    assert torch.equal(kept.predict(DEV), trainer(method, max_steps=6).fit(TRAIN).predict(DEV))


@pytest.mark.parametrize(("split", "step"), [("val", 12), ("contrary", 3)])
def test_the_named_metric_and_split_choose(split, step):
    kept = trainer(keep_best=f"nll@{split}").fit(TRAIN, monitor={"val": DEV, "contrary": CONTRARY})
    assert kept.summary["kept_step"] == step


def test_a_checkpoint_and_a_saved_model_remember_the_best(tmp_path):
    def fit(steps, **settings):
        fitted = trainer(keep_best="nll", max_steps=steps, **settings)
        return fitted.fit(TRAIN, monitor={"val": CONTRARY})

    fit(6, checkpoint_dir=tmp_path / "run")
    fit(12, checkpoint_dir=tmp_path / "run").save(tmp_path / "model")
    loaded, unbroken = trainer().load(tmp_path / "model"), fit(12)
    assert loaded.summary == unbroken.summary and loaded.summary["kept_step"] == 3
    assert torch.equal(loaded.predict(DEV), unbroken.predict(DEV))
    with pytest.raises(InputError, match="differs in data"):
        trainer(keep_best="nll", checkpoint_dir=tmp_path / "run").fit(TRAIN, monitor={"val": DEV})


def test_only_the_last_stage_can_be_kept():
    kept = trainer("jtt", keep_best=True, first_share=0.5)
    assert kept.fit(TRAIN, monitor={"val": DEV}, merit=best_at(1)).summary["kept_step"] == 9


@pytest.mark.parametrize(
    ("keep_best", "monitor", "message"),
    [
        (True, None, "needs one dev set"),
        (True, {"a": DEV, "b": DEV}, "needs one dev set"),
        ("nll@test", {"val": DEV}, "monitored dev set"),
        ("acuracy", {"val": DEV}, "accuracy"),
        ("worst-group", {"val": CONTRARY}, "has no groups"),
        ("worst-inferred-group", {"val": DEV}, "is for xrm"),
    ],
)
def test_a_choice_that_cannot_be_made_is_refused(keep_best, monitor, message):
    with pytest.raises(InputError, match=message):
        trainer(keep_best=keep_best).fit(TRAIN, monitor=monitor)


def test_early_stopping_counts_checks_since_the_best_also_across_a_resume(tmp_path):
    def fit(steps, folder=None):
        fitted = trainer(keep_best="nll", early_stopping=3, max_steps=steps, checkpoint_dir=folder)
        return fitted.fit(TRAIN, monitor={"val": CONTRARY})

    fit(7, tmp_path)
    for summary in fit(100).summary, fit(100, tmp_path).summary:
        assert (summary["kept_step"], summary["steps"], summary["converged"]) == (3, 12, 1)


def test_a_level_score_is_no_progress_for_early_stopping():
    fitted = trainer(early_stopping=2, max_steps=100)
    assert fitted.fit(TRAIN, monitor={"val": DEV}, merit=lambda _: 0.5).summary["steps"] == 9
