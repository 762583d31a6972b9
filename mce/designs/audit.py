"""The design of `mce audit`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mce.designs.train import SingleRun
from mce.errors import InputError
from mce.options import BASELINE, option

if TYPE_CHECKING:
    from mce.planning import Plan
    from mce.report.publisher import Publisher


@dataclass(frozen=True, kw_only=True)
class Audit(SingleRun):
    """Find out whether your data has a shortcut, and what it is."""

    outputs = ("scores.parquet", "audit.html")
    command = "audit"
    name: str = "audit"
    tasks: Sequence[str] = ()
    methods: Sequence[str] = ("mce",)
    predictions: Sequence[str] = option(
        (), list, "COLUMN", "audit these labels or probabilities of any model, and train nothing"
    )

    def plan(self) -> "Plan":
        from mce.artifacts.trees import TreesArtifact
        from mce.methods import get_method
        from mce.tasks import OWN_DATA_TASKS

        if not set(self.tasks) <= set(OWN_DATA_TASKS):
            raise InputError("An audit is for your own data. Give --task image, text or table.")
        if not all(get_method(method).auditable for method in self.methods):
            raise InputError("An audit needs a low-capacity model. Use --method mce or no-ci.")
        if "shortcut" in self.columns:
            raise InputError(
                "An audit finds shortcuts. To remove one, give --shortcut to `mce auto`."
            )
        if self.predictions:
            return self._plan_without_runs()
        plan = super().plan()
        needed = (each for each in plan.artifacts if not isinstance(each, TreesArtifact))
        return replace(plan, artifacts=tuple(needed))

    def _plan_without_runs(self) -> "Plan":
        from mce import planning
        from mce.artifacts.data import DataArtifact
        from mce.artifacts.features import FeaturesArtifact

        names = [self.predictions] if isinstance(self.predictions, str) else self.predictions
        given = {
            "predictions": list(map(str, names)),
            "positive": [str(self.positive)] * (self.positive is not None),
        }
        study = replace(self, columns={**self.columns, **given})
        configs = planning.Configs.read(study, [BASELINE], infers=False)
        ((name, dataset),) = configs.datasets.items()
        specs = [configs.spec(name, BASELINE, self._encoder(), 0)] * (name == "image")
        features = FeaturesArtifact.of(specs, DataArtifact(name, dataset.source))
        return planning.make_plan(configs, [], [], artifacts=features)

    def _encoder(self) -> dict[str, object]:
        from mce import planning

        return planning.settings_at(self, self.tasks[0], BASELINE, {})

    def publish(self, publisher: "Publisher") -> None:
        if self.predictions:
            publisher.failures(self._encoder())
        elif publisher.results.failures():
            publisher.report()
        else:
            publisher.audit()
