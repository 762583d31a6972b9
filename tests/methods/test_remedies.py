"""What each remedy from outside the paper does in a training. test_oracles.py has their losses."""

import numpy as np
import pytest
import torch
from torch import nn

from mce import DivergedError, InputError, Trainer
from mce.methods import get_method
from mce.methods.base import Outputs, Targets
from mce.methods.dfr import balanced_subsample
from mce.training.config import TrainConfig
from mce.training.dataset import DatasetExamples
from mce.training.inferred_groups import InferredGroups, infer_groups
from mce.training.sampling import Sampling
from mce.training.user_data import UserData
from tests.toy import ToyData, flat, models

DATA = ToyData(400, shares=(0.8, 0.2))
CELLS = (2 * DATA.labels + DATA.marks).numpy()
BIASED, FAIR = ToyData(1000, 0.95), ToyData(1000, 0.5, seed=1)


def build(name, **settings):
    cls = get_method(name)
    return cls(cls.Config(**settings), torch.zeros(2), 3)


def sampling(name):
    examples = DatasetExamples(UserData(DATA), torch.stack, workers=0, labelled=True, soft=False)
    return Sampling(examples, build(name), TrainConfig(batch_size=40), seed=0)


def trainer(method, **settings):
    common = {"max_steps": 40, "batch_size": 100, "lr": 0.05, "check_every": 40, "progress": False}
    return Trainer(*models(), method=method, **common | settings)


def worst(fitted):
    return fitted.evaluate(FAIR)["worst_group_accuracy"]


@pytest.mark.parametrize(
    ("name", "strata"), [("class-balanced", CELLS // 2), ("group-balanced", CELLS)]
)
def test_balanced_batches_hold_each_equally(name, strata):
    (plan,) = sampling(name).stages
    assert len(set(np.bincount(strata[plan.batch(3)]))) == 1
    assert (plan.weights(plan.batch(3)) == 1).all()


def test_jtts_short_first_stage_has_a_whole_schedule_of_its_own():
    """So its model is that of a plain training of those steps."""
    schedule = {"warmup": 0.5, "schedule": "linear", "batch_size": 100, "progress": False}
    first, alone = models()[0], models()[0]
    jtt = Trainer(models()[0], first, method="jtt", max_steps=20, first_share=0.3, **schedule)
    assert jtt.fit(DATA).summary["steps"] == 26
    Trainer(alone, method="none", max_steps=6, **schedule).fit(DATA)
    assert torch.equal(flat(first), flat(alone))


def test_dfr_without_a_dev_set_refits_on_examples_that_it_keeps_from_training():
    plans = sampling("dfr")
    assert np.bincount(CELLS[plans.held_out]) == pytest.approx(0.2 * np.bincount(CELLS), abs=1)
    trained = np.concatenate([plans.natural.batch(step) for step in range(20)])
    assert sorted([*set(trained), *plans.held_out]) == list(range(400))
    assert worst(trainer("dfr").fit(BIASED)) > worst(trainer("none").fit(BIASED)) + 0.2


def test_dfr_trains_plainly_on_everything_and_refits_on_the_dev_set():
    dfr = trainer("dfr").fit(BIASED, monitor={"id_dev": ToyData(300, 0.7, seed=2)})
    plain = trainer("none").fit(BIASED)
    assert torch.equal(flat(dfr.model.network.high), flat(plain.model.network.high))
    assert worst(dfr) > worst(plain) + 0.2


def test_dfrs_subsamples_hold_the_groups_equally():
    groups, generator = torch.tensor([0] * 200 + [1] * 30 + [2] * 90), torch.Generator()
    first, second = (balanced_subsample(groups, generator)[0] for _ in range(2))
    assert groups[first].bincount().tolist() == [30] * 3 and len(first.unique()) == 90
    assert set(first.tolist()) != set(second.tolist())


def test_dfr_picks_the_penalty_that_the_other_half_prefers():
    """One feature tells the label, and a weak penalty would fit the 200 that are noise."""
    labels = torch.arange(160) % 2
    features = torch.randn(160, 201, generator=torch.Generator().manual_seed(0))
    features[:, 0] += 2 * labels
    targets = Targets(labels, labels, torch.ones(160), torch.zeros(160, dtype=torch.long))

    def used(**settings):
        cls = get_method("dfr")
        method = cls(cls.Config(**settings), torch.zeros(2), 201)
        method.begin(labels, 0)
        method.refit(Outputs(None, None, features), targets)
        return method.layer[:-1, 1] != 0

    assert used()[0] and used().sum() < 10 < used(l1=0.003).sum()


def test_the_twins_find_the_examples_that_contradict_the_shortcut():
    def train_twins(rate):
        return trainer("twins", lr=rate).fit(BIASED)

    inferred = infer_groups(train_twins, [0.05], {"train": BIASED, "dev": FAIR})
    for name, data in ("train", BIASED), ("dev", FAIR):
        conflicts = data.labels != data.marks
        assert (inferred.groups[name] == conflicts).double().mean() > 0.98
    assert inferred.flipped == pytest.approx(0.05, abs=0.02)


def test_the_twins_start_undecided_so_no_label_flips_at_the_first_step():
    high = nn.Sequential(nn.Linear(3, 2), nn.Tanh(), nn.Linear(2, 2), nn.LogSoftmax(1))
    high[2].weight.data *= 50
    twins = Trainer(high, method="twins", max_steps=1, lr=1e-9).fit(BIASED)
    found = twins.outputs(BIASED)
    assert twins.summary["flipped"] == 0 and high[0].weight.abs().min() > 1e-6
    torch.testing.assert_close(torch.cat([found.high, found.low]).exp(), torch.full((2000, 2), 0.5))


def test_the_twins_that_flip_most_win_unless_they_collapse_or_diverge():
    summaries = {1: (0.05, 0), 2: (0.5, 1), 4: (0.1, 0), 5: (0.07, 0)}

    class Trained:
        def __init__(self, rate):
            if rate not in summaries:
                raise DivergedError("The loss is not finite.")
            self.summary = dict(zip(("flipped", "collapsed"), summaries[rate], strict=True))

    assert infer_groups(Trained, range(1, 6), {}).lr == 4
    with pytest.raises(DivergedError, match="Lower twin_lr"):
        infer_groups(Trained, [3], {})


def test_xrm_needs_no_groups_to_help_the_worst():
    fitted = trainer("xrm", twin_trials=1).fit(BIASED.inputs, BIASED.labels)
    assert worst(fitted) > worst(trainer("none").fit(BIASED)) + 0.4


@pytest.mark.parametrize("name", ["group-dro", "group-balanced", "dfr"])
def test_inferred_groups_take_the_place_of_given_ones(name):
    inferred = InferredGroups({"train": DATA.marks}, 0.1, 0.1)
    told = trainer(name, max_steps=5).fit(DATA)
    untold = trainer(name, max_steps=5, infer_groups=True)
    untold.fit(DATA.inputs, DATA.labels, inferred=inferred)
    assert torch.equal(told.predict(DATA.inputs), untold.predict(DATA.inputs))


def test_a_method_that_needs_groups_says_so():
    with pytest.raises(InputError, match="needs each training example's group"):
        Trainer(*models(), method="group-dro").fit([item[:2] for item in DATA])
    with pytest.raises(InputError, match="Refitting on id_dev needs its groups"):
        trainer("dfr").fit(DATA, monitor={"id_dev": (FAIR.inputs, FAIR.labels)})
