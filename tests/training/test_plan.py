import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mce import InputError
from mce.training.plan import BatchPlan


def test_at_95_to_5_a_batch_has_the_training_proportions():
    labels = np.repeat([0, 1], [950, 50])
    plan = BatchPlan(labels, 2, 200, seed=0)
    assert np.bincount(labels[plan.batch(7)]).tolist() == [190, 10]
    assert plan.class_weights == pytest.approx([1, 1])


def test_a_class_raised_to_the_floor_is_weighted_down():
    labels = np.repeat([0, 1], [950, 50])
    plan = BatchPlan(labels, 2, 20, seed=0)
    assert np.bincount(labels[plan.batch(0)]).tolist() == [16, 4]
    assert plan.class_weights == pytest.approx([0.95 / 0.8, 0.05 / 0.2])


@given(st.lists(st.integers(1, 90), min_size=2, max_size=6), st.integers(6, 120), st.integers(0, 9))
def test_batches_keep_the_prior_and_cover_every_example_evenly(counts, size, seed):
    labels = np.random.RandomState(seed).permutation(np.repeat(np.arange(len(counts)), counts))
    plan = BatchPlan(labels, len(counts), size, seed)
    batches = [plan.batch(step) for step in range(int(np.ceil(counts / plan.quotas).max()))]
    for ids in batches:
        assert len(ids) == min(size, len(labels))
        mass = np.bincount(labels[ids], plan.class_weights[labels[ids]]) / len(ids)
        assert mass == pytest.approx(np.divide(counts, len(labels)))
    uses = np.bincount(np.concatenate(batches), minlength=len(labels))
    assert uses.min() >= 1
    assert all(np.ptp(uses[labels == label]) <= 1 for label in range(len(counts)))
    fresh = BatchPlan(labels, len(counts), size, seed)
    assert fresh.batch(len(batches) - 1).tolist() == batches[-1].tolist()


def test_a_batch_must_hold_every_class():
    with pytest.raises(InputError, match="cannot hold all 5 classes"):
        BatchPlan(np.arange(20) % 5, 5, 4, seed=0)
