"""Fits boosted trees with LightGBM. The model is the mean of one set of trees for each fold."""

import numpy as np
from torch import Tensor, nn

from mce.data.columns import Categories
from mce.estimators.base import Fit
from mce.estimators.folds import CrossValidated, Problem, Solved
from mce.estimators.forest import DEPTH, Forest
from mce.estimators.linear import standardiser
from mce.methods.trees import TreesConfig
from mce.spec import RunSpec
from mce.tasks.own.table import PreparedTable
from mce.tasks.parts import PreparedTask
from mce.training.examples import Batch

PATIENCE = 10
SETTINGS = {
    "max_depth": DEPTH,
    # With no penalty, a leaf of a rare class has almost no curvature, and its value explodes.
    "lambda_l2": 1.0,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


class Trees(CrossValidated):
    def modules(self, task: PreparedTask, spec: RunSpec) -> tuple[nn.Sequential, None]:
        inputs = nn.Identity() if isinstance(task, PreparedTable) else standardiser(task)[0]
        return nn.Sequential(inputs, Forest(len(task.labels()))), None

    def solve(self, fit: Fit, train: Batch, problem: Problem) -> Solved:
        (module, _), config = self.modules(fit.task, fit.spec), TreesConfig.pick(fit.spec.settings)
        module[1], unseen, rounds = boost(fit.task, module[0](train.inputs), problem, config)
        return Solved(module, module.get_buffer("1.intercept"), unseen, {"rounds": rounds})


def boost(
    task: PreparedTask, values: Tensor, problem: Problem, config: TreesConfig
) -> tuple[Forest, np.ndarray, int]:
    """Boost all folds until their held-out loss stops falling.

    Returns the forest, the logits out of fold, and the number of rounds.
    """
    import lightgbm

    (labels, offset, _, used), features = problem, values.numpy().copy()
    features[:, task.hidden if isinstance(task, PreparedTable) else []] = 0
    columns = task.recipe.columns if isinstance(task, PreparedTable) else []
    levels = {n: len(c.levels) for n, c in enumerate(columns) if isinstance(c, Categories)}
    settings = SETTINGS | {
        "objective": "multiclass" if problem.classes > 2 else "binary",
        "num_class": problem.classes if problem.classes > 2 else 1,
        "num_leaves": config.leaves,
        "learning_rate": config.shrinkage,
        "min_data_in_leaf": int(np.clip(used.sum() // 20, 2, 20)),
        # LightGBM ignores a level with fewer rows than this, which could be every level.
        "cat_smooth": np.clip(used.sum() / max([1, *levels.values()]) / 4, 1, 10),
    }
    data = lightgbm.Dataset(
        features,
        labels,
        init_score=offset if problem.classes > 2 else offset[:, 1] - offset[:, 0],
        categorical_feature=list(levels),
    )
    splits = [(np.flatnonzero(used & ~rows), np.flatnonzero(rows)) for rows in problem.held_out()]
    stop = lightgbm.early_stopping(PATIENCE, verbose=False)
    result = lightgbm.cv(
        settings, data, config.rounds, splits, callbacks=[stop], return_cvbooster=True
    )
    fitted, unseen, dumps = result["cvbooster"], np.zeros(offset.shape, np.float32), []
    assert isinstance(fitted, lightgbm.CVBooster)
    for booster, (_, rows) in zip(fitted.boosters, splits, strict=True):
        raw = np.asarray(booster.predict(features[rows], raw_score=True, num_threads=1))
        unseen[rows, int(problem.classes == 2) :] = raw.reshape(len(rows), -1)
        dumps.append(booster.dump_model())
    return Forest.of(dumps, problem.classes), unseen, fitted.best_iteration
