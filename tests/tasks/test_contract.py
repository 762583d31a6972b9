"""What every task must do. A new package in `mce/tasks/` is picked up by its `TASKS`."""

import dataclasses
import json
import pickle
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
import torch

from mce import InputError
from mce.artifacts.base import Worker
from mce.artifacts.run import RunArtifact
from mce.engine.resources import Layout
from mce.options import PRESETS
from mce.planning.plan import Plan
from mce.spec import resolve_settings
from mce.storage import Folder
from mce.store.data import StoredData
from mce.store.layout import Store
from mce.study import Ablation
from mce.tasks import built_in_tasks, get_task
from mce.tasks.base import SPLITS
from mce.training.examples import tensors_in
from mce.training.seeds import seeded
from tests.building import prepare_data
from tests.tasks.own_files import write_data, write_photos
from tests.tasks.vqa_files import write_vqa

# The task that docs/extending.md shows.
CUSTOM = "photos:Photos"
OWN_DATA = ("image", "text", "table")
# mnist-colour stands for its other shares of conflicts.
TASKS = [name for name in built_in_tasks() if not name.startswith("mnist-colour-")]


class Case(NamedTuple):
    name: str
    plan: Plan
    store: Store
    data: StoredData

    @property
    def source(self):
        return self.plan.configs.datasets[self.name].source

    @property
    def spec(self):
        return self.plan.configs.spec(
            self.name, "mce", self.plan.configs.settings(self.name, "mce", {}), 0
        )

    def open(self):
        return self.data.open(get_task(self.name), self.spec.settings)

    def rows(self, count):
        table = self.data.tables(self.data.require().files)["train"]
        return table.take(np.linspace(0, len(table) - 1, count).astype(int))


def files_for(name, folder):
    if name in OWN_DATA:
        return str(write_data(folder, name, count=90))
    if name == "vqa-cp":
        return str(write_vqa(folder))
    return str(write_photos(folder)) if name == CUSTOM else None


@pytest.fixture(scope="module", params=[*TASKS, CUSTOM])
def case(request, tmp_path_factory):
    name, folder = request.param, tmp_path_factory.mktemp("task")
    study = Ablation(
        tasks=[name],
        methods=["mce"],
        preset="smoke",
        data=files_for(name, folder),
        settings={"max_steps": 2},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[1] / "release/programs")
        plan, store = study.plan(), Store(Folder.open(folder / "out"))
        prepare_data(plan, store, Layout(gpus=0), print)
        yield Case(name, plan, store, store.data(plan.configs.datasets[name].source.fingerprint))
    sys.modules.pop("photos", None)


def ensemble(task):
    with seeded(0):
        high, low = task.pair(task.high())
    return [model.eval() for model in (high, low) if model is not None]


def logits(models, inputs):
    """Both heads', side by side. Some models take a dict's entries as keywords."""
    found = []
    for model in models:
        by_name = isinstance(inputs, dict) and "tokens" in inputs
        found += tensors_in(model(**inputs) if by_name else model(inputs))
    return torch.stack(found, 1)


def test_the_same_request_gives_the_same_data(case):
    again = case.plan.configs.study.plan().configs.datasets[case.name].source
    assert again.fingerprint == case.source.fingerprint != ""
    assert json.loads(json.dumps(again.recipe)) == case.data.require().recipe
    rebuilt = pa.concat_tables(p for p in again.splits["id_dev"]() if not isinstance(p, str))
    stored = case.data.tables(case.data.require().files)["id_dev"].read()
    assert rebuilt.to_pylist() == stored.to_pylist()


def test_every_split_decodes_to_its_labels(case):
    splits = case.data.examples(case.open())
    assert splits.keys() >= set(SPLITS)
    for examples in splits.values():
        ids = np.array([len(examples) - 1, 0])
        batch, labels = examples.load(ids), examples.labels()[ids]
        if batch.labels.ndim == 1:
            assert batch.labels.tolist() == labels.tolist()
        else:
            assert torch.equal(batch.labels[[0, 1], labels], batch.labels.amax(1))
        assert all(len(part) == 2 for part in batch[1:] if part is not None)
    assert (splits["train"].load(ids).groups is not None) == bool(case.source.train_groups)


def test_a_reader_in_another_process_decodes_alike(case):
    task, rows = case.open(), case.rows(3)
    sent = pickle.loads(pickle.dumps(task))
    torch.testing.assert_close(tensors_in(sent.decode(rows)), tensors_in(task.decode(rows)))


def test_an_examples_logits_depend_on_the_seed_and_on_no_other_example(case):
    task, rows = case.open(), case.rows(3)
    together = logits(ensemble(task), task.decode(rows).inputs)
    models = ensemble(case.open())
    alone = torch.cat([logits(models, task.decode(rows.slice(i, 1)).inputs) for i in range(3)])
    assert together.shape[:2] == (3, 2)
    torch.testing.assert_close(together, alone, atol=1e-5, rtol=1e-4)
    assert not torch.equal(alone[0], alone[2])


def test_a_prepared_task_names_its_classes_and_never_changes(case):
    task = case.open()
    classes = logits(ensemble(task), task.decode(case.rows(1)).inputs).shape[2]
    assert len(set(task.labels())) == classes or not task.labels()
    if get_task(case.name).models.likelihood == "softmax":
        assert classes == case.source.classes and list(case.source.labels) == list(task.labels())
    with pytest.raises(dataclasses.FrozenInstanceError):
        task.config = None


def test_a_run_is_scored_on_every_split(case):
    RunArtifact(case.spec, tested=True).build(case.store, Worker("cpu"))
    run = case.store.find(case.spec.id, True)
    assert run.status == "ok" and run.metrics.keys() == case.data.split_sizes().keys() - {"train"}
    for metrics in run.metrics.values():
        assert 0 <= metrics["accuracy"] <= 1 and metrics["nll"] > 0


@pytest.mark.parametrize("preset", PRESETS)
def test_the_protocol_names_only_settings_that_exist(case, preset):
    known = resolve_settings(case.name, "mce", preset, {})
    assert get_task(case.name).protocol.defaults(preset, "mce").keys() <= known.keys()


def test_a_column_that_it_does_not_have_is_refused(case):
    study = dataclasses.replace(case.plan.configs.study, columns={"label": ["no_such_column"]})
    with pytest.raises(InputError, match=r"column|--label is for the tasks"):
        study.plan()
