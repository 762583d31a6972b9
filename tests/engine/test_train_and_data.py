"""Ray Train and Ray Data, called directly on one Ray."""

import functools
import itertools
import os
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
import torch
from PIL import Image

import mce
from mce.analysis.results import Results
from mce.artifacts.groups import GroupsArtifact
from mce.artifacts.run import RunArtifact
from mce.designs.train import SingleRun
from mce.engine.jobs import build_here
from mce.engine.resources import Layout
from mce.engine.session import ray_session
from mce.methods import get_method, method_names
from mce.storage import Folder
from mce.store.layout import Store
from mce.study import Ablation
from mce.tasks.images import read_images
from mce.tasks.parquet import ParquetExamples, write_split
from mce.training.checkpoint import unpack
from mce.training.examples import Batch, Request
from mce.training.plan import BatchPlan
from tests.building import prepare_data
from tests.tasks.vqa_files import write_vqa

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module", autouse=True)
def ray():
    with mock.patch.dict(os.environ), ray_session():
        import ray

        yield ray


def test_data_follows_the_plan_from_any_step_while_every_cpu_is_taken(ray, tmp_path, monkeypatch):
    from mce.engine.data import RayDataExamples

    def decode(folder, rows):
        images = read_images(folder, rows["file"].to_pylist(), 4)
        noise = torch.rand(len(rows)).bfloat16()
        return Batch({"image": images, "noise": noise}, torch.tensor(rows["label"].to_numpy()))

    for index in range(50):
        Image.new("L", (6, 6), index).save(tmp_path / f"{index}.png")
    table = pa.table({"file": [f"{i}.png" for i in range(50)], "label": np.arange(50) % 3})
    folder = Folder.open(tmp_path)
    source = ParquetExamples(
        folder, write_split(folder, [table]), functools.partial(decode, folder)
    )
    plan = BatchPlan(source.labels(), 3, 12, seed=0)
    monkeypatch.setattr("mce.engine.data.WINDOW_REQUESTS", 10)

    everything = ray.util.placement_group([{"CPU": ray.cluster_resources()["CPU"]}])
    ray.get(everything.ready())
    try:
        stream = RayDataExamples(source).stream(
            Request(plan.batch(s), s) for s in itertools.count(3)
        )
        for step, batch in zip(range(3, 18), stream, strict=False):
            assert batch.inputs["image"][:, 0, 0, 0].tolist() == plan.batch(step).tolist()
            expected = source[Request(plan.batch(step), step)]
            assert torch.equal(batch.inputs["noise"], expected.inputs["noise"])
        stream.close()
    finally:
        ray.util.remove_placement_group(everything)


def prepared_jobs(store, layout, *studies):
    jobs = []
    for plan in (study.plan() for study in studies):
        prepare_data(plan, store, layout, print)
        for c in plan.state.candidates:
            run = plan.run(c.dataset, plan.configs.spec(c.dataset, c.method, c.settings, 0), True)
            jobs += [*(need for need in run.needs if isinstance(need, GroupsArtifact)), run]
    return jobs


def run_on_workers(jobs, store, layout):
    """One worker group takes them in turn, until one fails."""
    import ray

    from mce.engine.worker_groups import start_group, stop_groups

    group = start_group(store, layout, {})
    try:
        return next(filter(None, (ray.get(group.run.remote(job)).failure for job in jobs)), None)
    finally:
        stop_groups(group)


def places_taken():
    import ray

    states = [group["state"] for group in ray.util.placement_group_table().values()]
    return [state for state in states if state != "REMOVED"]


def train_on_workers(folder, layout, *studies):
    store = Store(Folder.open(folder))
    jobs = prepared_jobs(store, layout, *studies)
    assert run_on_workers(jobs, store, layout) is None
    runs = [store.find(job.spec.id, True) for job in jobs if isinstance(job, RunArtifact)]
    assert {(run.status, run.layout["workers"]) for run in runs} == {("ok", layout.workers)}
    return store, runs


NETWORKS = [name for name in method_names() if not get_method(name).exact]


def toy(methods):
    settings = {"dropout": 0, "max_steps": 20, "check_every": 20, "lr": 0.05, "batch_size": 67}
    return Ablation(tasks=["tests.toy:Toy"], methods=methods, settings=settings)


def distances(folder, study, spread):
    """For each method, the distance between its parameters in `spread` and one process's."""

    def parameters(store, key):
        attempt = store.find(key, tested=True).attempt
        saved = store.run_folder(key).read(f"{attempt}.weights.safetensors")
        network = unpack(saved, "weights")["learner"]["network"]
        return torch.cat([tensor.flatten() for tensor in network.values()])

    store, layout = Store(Folder.open(folder)), Layout(gpus=0)
    jobs = prepared_jobs(store, layout, study)
    assert build_here(jobs, store, layout).failure is None
    keys = [job.spec.key for job in jobs if isinstance(job, RunArtifact)]
    pairs = [(parameters(store, key), parameters(spread, key)) for key in keys]
    return [float((ours - alone).norm() / alone.norm()) for alone, ours in pairs]


@pytest.fixture(scope="module")
def two_workers(ray, tmp_path_factory):
    """One Train job, since each is slow to start: every method, and then the real tasks."""
    folder = tmp_path_factory.mktemp("two-workers")
    data = {"mnli": None, "imagenet-animals": None, "vqa-cp": str(write_vqa(folder))}
    real = [SingleRun(tasks=[task], preset="smoke", data=path) for task, path in data.items()]
    return train_on_workers(folder / "out", Layout(workers=2, gpus=0), toy(NETWORKS), *real)


@pytest.mark.slow
def test_train_over_data_reproduces_one_process_for_every_method(two_workers, tmp_path):
    found = distances(tmp_path, toy(NETWORKS), two_workers[0])
    assert len(found) == len(NETWORKS) and max(found) < 1e-4


@pytest.mark.slow
def test_the_real_tasks_run_on_two_workers(two_workers):
    store, runs = two_workers
    assert [run.spec.task for run in runs[-3:]] == ["mnli", "imagenet-animals", "vqa-cp"]
    for run in runs[-3:]:
        assert run.metrics.keys() == store.data(run.spec.data).split_sizes().keys() - {"train"}


@pytest.mark.slow
def test_a_runs_own_error_comes_out_of_train_and_is_not_tried_again(tmp_path):
    store, layout = Store(Folder.open(tmp_path)), Layout(workers=2, gpus=0)
    jobs = prepared_jobs(store, layout, toy(["tests.engine.plugins:CrashesOnOneWorker"]))
    failure = run_on_workers(jobs, store, layout)
    assert (failure.cause, failure.transient) == ("KeyError: 'only here'", False)
    assert "raise KeyError" in failure.traceback


@pytest.mark.slow
def test_a_study_keeps_its_workers_from_run_to_run(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    task = "tests.engine.plugins:NamesItsProcess"
    options = {"preset": "smoke", "trials": 4, "seeds": 1, "halving": True, "workers": 2}
    options["max_concurrent"] = 1
    mce.sweep(task=task, out=tmp_path, progress=False, **options)
    runs = Results.read(Store(Folder.open(tmp_path))).runs.values()
    assert len(runs) >= 10 and {(run.status, run.layout["workers"]) for run in runs} == {("ok", 2)}
    assert len({run.metrics["id_dev"]["process"] for run in runs}) == 1
    assert not places_taken()


@pytest.mark.slow
def test_an_interrupted_study_leaves_only_the_users_own_places(ray, tmp_path, monkeypatch):
    def interrupt_once_it_waits(*_, **__):
        if "PENDING" in places_taken():
            raise KeyboardInterrupt

    monkeypatch.setenv("WANDB_MODE", "disabled")
    monkeypatch.setattr("mce.engine.feed.Feed.keep_up", interrupt_once_it_waits)
    users = ray.util.placement_group([{"CPU": ray.cluster_resources()["CPU"] / 2}] * 2)
    ray.get(users.ready())
    try:
        with pytest.raises(KeyboardInterrupt):
            mce.train(task="tests.toy:Toy", out=tmp_path, workers=2, progress=False)
        assert places_taken() == ["CREATED"]
    finally:
        ray.util.remove_placement_group(users)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "layout", [Layout(workers=1, gpus=1), Layout(workers=2, gpus=0.5)], ids=["nccl", "shared"]
)
def test_train_on_a_gpu(tmp_path, layout):
    spread, _ = train_on_workers(tmp_path / "spread", layout, toy(["mce"]))
    assert max(distances(tmp_path / "alone", toy(["mce"]), spread)) < 1e-4
