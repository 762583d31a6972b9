"""What the scheduler does with jobs that fail, and the warning for one that stands still."""

from unittest import mock

import pytest

from mce.artifacts.run import RunArtifact
from mce.designs.train import SingleRun
from mce.engine import stalls, waiting
from mce.engine.jobs import WORKER_DIED, Outcome, build_here
from mce.engine.launch import build_missing
from mce.engine.resources import Autoscaling, Capacity, Layout, Nodes
from mce.errors import InputError
from mce.storage import Folder
from mce.store.layout import Store
from mce.store.records import LiveRun
from mce.study import Ablation
from tests.building import prepare_data


def schedule_of(study, folder):
    plan, store = study.plan(), Store(Folder.open(folder))
    store.create()
    return prepare_data(plan, store)


def three_seeds(folder, task="tests.toy:Toy"):
    return schedule_of(Ablation(tasks=[task], methods=["none"], preset="smoke", seeds=3), folder)


def reach(scheduler, job, step):
    live = LiveRun(step=step, curve=[])
    scheduler.store.checkpoints(job.spec.key).write("live.json", live.model_dump_json())


def statuses(scheduler):
    return {run.spec.seed: run.status for run in scheduler.runs.values()}


def test_a_crash_in_one_seed_spares_the_seeds_that_shared_its_job(tmp_path, monkeypatch):
    def build(run, *args, real=RunArtifact.build):
        if run.spec.seed == 1:
            raise RuntimeError("only this seed")
        real(run, *args)

    monkeypatch.setattr(RunArtifact, "build", build)
    scheduler, sizes = three_seeds(tmp_path), []
    while jobs := scheduler.take(9):
        sizes.append(len(jobs))
        scheduler.finish(jobs, build_here(jobs, scheduler.store, Layout()), retries=3)
    assert sizes == [3, 1] and statuses(scheduler) == {0: "ok", 1: "failed", 2: "ok"}
    assert list(scheduler.state.errors.values()) == ["RuntimeError: only this seed"]


@pytest.mark.parametrize(
    ("retries", "steps", "tries"),
    [
        (0, [50, 60], 1),
        (2, [0] * 9, 3),
        (2, [50] * 9, 3),
        (2, [10, 20, 30, 40, 40, 35, 40, 40], 6),
    ],
)
def test_a_lost_run_is_tried_again_while_it_gets_further(tmp_path, retries, steps, tries):
    scheduler, taken = three_seeds(tmp_path), []
    while not scheduler.runs:
        jobs = scheduler.take(9)
        reach(scheduler, jobs[0], steps[len(taken)])
        taken.append([job.spec.seed for job in jobs])
        scheduler.finish(jobs, Outcome(WORKER_DIED), retries)
    assert taken == [[0, 1, 2]] * tries and statuses(scheduler) == {0: "failed"}
    assert [job.spec.seed for job in scheduler.take(9)] == [1, 2]


def test_a_run_that_reserved_a_gpu_and_finds_none_fails_and_says_so(tmp_path):
    scheduler = three_seeds(tmp_path)
    jobs = scheduler.take()
    failure = build_here(jobs, scheduler.store, Layout(gpus=0.5)).failure
    assert "reserved a GPU" in failure.cause and not failure.transient
    assert scheduler.store.find(jobs[0].spec.id, tested=True) is None


@pytest.fixture
def clock(monkeypatch):
    """Minutes that pass only when the test, or a sleep, says so."""
    fake = mock.Mock(minutes=1)
    fake.monotonic = lambda: 60.0 * fake.minutes
    fake.sleep = lambda _: setattr(fake, "minutes", fake.minutes + 1)
    for module in (stalls, waiting):
        monkeypatch.setattr(module, "time", fake)
    return fake


def test_a_run_is_warned_of_once_for_each_stall_but_not_while_it_lacks_a_place(tmp_path, clock):
    scheduler, observer = three_seeds(tmp_path), mock.Mock()
    jobs, watch = scheduler.take(9), stalls.Stalls(scheduler.store, observer)

    def warnings_in(minutes):
        observer.reset_mock()
        for _ in range(minutes):
            clock.minutes += 1
            watch.look()
        return [call.args[0] for call in observer.warn.call_args_list]

    watch.follow("trial", jobs)
    watch.slots_lacking = True
    assert warnings_in(60) == []
    for step in (10, 20, 30):
        reach(scheduler, jobs[0], step)
        assert warnings_in(14) == []
    (warning,) = warnings_in(60)
    assert "seed 0) has been at step 30 for 15 minutes" in warning
    build_here(jobs[:1], scheduler.store, Layout())
    (warning,) = warnings_in(60)
    assert "seed 1) has not reached its first step" in warning


def test_a_run_in_this_process_is_watched_too(tmp_path, monkeypatch):
    monkeypatch.setattr(stalls, "STALL_SECONDS", 0.3)
    study = SingleRun(tasks=["tests.toy:Toy"], preset="smoke", settings={"pause": 0.4})
    scheduler, observer = schedule_of(study, tmp_path), mock.Mock()
    build_missing(scheduler, Layout(), observer)
    assert "may be stuck" in observer.warn.call_args.args[0] and statuses(scheduler) == {0: "ok"}


def hosts_joining(clock, *arrivals):
    """Two listed hosts behind a head with no CPU. Each arrival is a minute and a node."""
    listed = Autoscaling(most_workers=2, hosts=2)

    def capacity():
        joined = [nodes for minute, nodes in arrivals if minute <= clock.minutes]
        return Capacity(Nodes(0, 0), joined, listed)

    return mock.Mock(capacity=capacity, autoscaling=listed)


CPUS, GPU = Nodes(4, 0), Nodes(4, 1)


@pytest.mark.parametrize(
    ("layout", "arrivals", "minute", "gpus"),
    [
        (Layout(), [(30, CPUS), (33, GPU)], 33, 1),
        (Layout(), [(30, GPU), (33, CPUS)], 30, 1),
        (Layout(), [(30, CPUS), (33, CPUS)], 33, 0),
        (Layout(), [(30, CPUS)], 36, 0),
        (Layout(gpus=0), [(30, CPUS), (33, GPU)], 30, 0),
        (Layout(workers=2), [(1, GPU), (90, GPU)], 90, 1),
    ],
)
def test_gpus_are_chosen_by_the_hosts_that_come(clock, layout, arrivals, minute, gpus):
    observer = mock.Mock()
    fitted = waiting.settle(layout, hosts_joining(clock, *arrivals), observer)
    assert (clock.minutes, fitted.gpus) == (minute, gpus)
    first, *_, last = (call.args[0] for call in observer.waiting.call_args_list)
    assert "of the 2 worker host(s) have yet to join" in first and last is None


def test_once_every_host_has_joined_what_does_not_fit_is_refused(clock):
    with pytest.raises(InputError, match="can hold 8"):
        waiting.settle(Layout(workers=9), hosts_joining(clock, (1, CPUS), (9, CPUS)), mock.Mock())
    assert clock.minutes == 9
