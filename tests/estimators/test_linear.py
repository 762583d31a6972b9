"""The batched solve and its cross-validation, against scikit-learn and SciPy."""

import numpy as np
import pytest
import scipy
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

from mce.estimators.folds import Problem, deal_folds
from mce.estimators.lbfgs import Head, fit_heads
from mce.estimators.linear import cross_validate


def data(classes):
    x, y = make_classification(400, 12, n_informative=6, n_classes=classes, random_state=0)
    return x.astype(np.float32) + 3, y


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("sparse", [False, True])
def test_heads_that_are_solved_together_are_scikit_learns(classes, sparse, monkeypatch):
    monkeypatch.setattr("mce.estimators.lbfgs.MOST_ROTATED", 5)
    (x, y), weights = data(classes), np.random.default_rng(0).integers(3, size=400)
    heads = [Head(penalty, w) for penalty in (0.01, 1) for w in (np.ones(400), weights)]
    models = fit_heads(scipy.sparse.csr_array(x - 3) if sparse else x, y, classes, heads)
    x -= 3 * sparse
    for head, model in zip(heads, models, strict=True):
        theirs = LogisticRegression(
            C=1 / (head.penalty * head.weights.sum()), tol=1e-8, max_iter=5000
        )
        expected = theirs.fit(x.astype(float), y, head.weights).predict_proba(x)
        np.testing.assert_allclose(scipy.special.softmax(model.logits(x), 1), expected, atol=0.015)


def test_an_offset_is_part_of_the_loss_and_no_part_of_the_model():
    (x, y), offset = data(3), np.random.default_rng(0).normal(size=(400, 3))

    def loss(point):
        weights, intercept = point[:-3].reshape(12, 3), point[-3:]
        scores = scipy.special.log_softmax(x @ weights + intercept + offset, 1)
        return 0.05 * np.square(weights).sum() - scores[range(400), y].mean()

    (model,) = fit_heads(x, y, 3, [Head(0.1, offset=offset)])
    ours = loss(np.append(model.coefficients.T, model.intercept))
    assert ours == pytest.approx(scipy.optimize.minimize(loss, np.zeros(39)).fun, abs=1e-4)


def test_no_row_is_scored_by_a_fit_that_saw_its_label_or_its_subject():
    (x, y), subjects = data(2), np.arange(400) // 4
    folds = deal_folds(y, subjects)
    assert (folds.reshape(-1, 4) == folds[::4, None]).all() and len(set(folds)) == 5
    problem = Problem.plain(y, 2, folds)
    flipped = problem._replace(labels=np.where(folds == 0, 1 - y, y))
    before, after = (cross_validate(x, p, [0.1])[1] for p in (problem, flipped))
    np.testing.assert_allclose(before[folds == 0], after[folds == 0], atol=1e-3)
    assert np.abs(before - after).max() > 0.1
