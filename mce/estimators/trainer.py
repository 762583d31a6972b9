"""Fits a run with `mce.Trainer`, as every method that follows a gradient does."""

from mce.estimators.base import Estimator, Fit, Fitted, method_config
from mce.methods import get_method
from mce.metrics.inferred import INFERRED
from mce.spec import RunSpec, kept_by
from mce.storage import Folder
from mce.tasks import get_task
from mce.tasks.parts import PreparedTask
from mce.training.resume import discard_if_damaged
from mce.training.trainer import Trainer
from mce.training.workers import Workers


class GradientDescent(Estimator):
    def fit(self, fit: Fit) -> Fitted:
        trainer = self.trainer(fit)
        summary = trainer.summary | (fit.groups.summary() if fit.groups else {})
        split = get_method(fit.spec.method).refit_split(method_config(fit.spec))
        unseen = trainer.out_of_fold()
        return Fitted(
            trainer.model, trainer.outputs, summary, {split: unseen} if split and unseen else {}
        )

    def trainer(self, fit: Fit) -> Trainer:
        """Train the trainer that the spec describes, from its checkpoint if there is one."""
        if fit.checkpoints is not None and Workers().rank == 0:
            discard_if_damaged(fit.checkpoints)
        trainer = build_trainer(fit.task, fit.spec, fit.checkpoints, fit.device)
        try:
            return trainer.fit(
                fit.train,
                monitor=fit.dev,
                callback=fit.callback,
                merit=fit.checkpoint_score,
                inferred=fit.groups,
                pause_at=fit.spec.pause_at,
            )
        finally:
            fit.curve.extend(trainer.history)


def build_trainer(
    task: PreparedTask, spec: RunSpec, checkpoints: Folder | None = None, device: str | None = None
) -> Trainer:
    config = spec.training.model_dump(exclude_unset=True) | method_config(spec).model_dump()
    metric, split = kept_by(spec.settings)
    if split == INFERRED:  # the checkpoint's score weighs that split's examples
        config["keep_best"] = f"{metric}@id_dev"
    return Trainer(
        *GradientDescent().modules(task, spec),
        method=spec.method,
        seed=spec.seed,
        likelihood=get_task(spec.task).models.likelihood,
        device=device,
        checkpoint_dir=checkpoints,
        progress=False,
        **config,
    )
