"""An artifact that counts the training examples, and a design that asks for it."""

from dataclasses import dataclass

from mce import planning
from mce.artifacts.base import Artifact
from mce.artifacts.data import DataArtifact
from mce.designs.base import Design


@dataclass(frozen=True, eq=False)
class Census(Artifact):
    data: str
    key = "census"
    title = "the census"

    def load(self, store):
        return store.root.read("census.txt") or None

    def build(self, store, worker):
        store.root.write("census.txt", str(store.data(self.data).split_sizes()["train"]))


@dataclass(frozen=True, kw_only=True)
class Counted(Design):
    name: str = "counted"

    def plan(self):
        configs = planning.Configs.read(self, ["none"])
        (dataset,) = configs.datasets.values()
        census = Census(
            dataset.source.fingerprint, needs=[DataArtifact(dataset.task, dataset.source)]
        )
        return planning.make_plan(
            configs, configs.defaults(["none"], {}), ["tests"], artifacts=[census]
        )
