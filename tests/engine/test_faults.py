"""What the schedule does with jobs that fail, and the warning for one that stands still."""

from unittest import mock

import pytest

from mce.engine import stalls, waiting
from mce.engine.jobs import WORKER_DIED, run_here
from mce.engine.launch import prepare_data, train_missing
from mce.engine.resources import Autoscaling, Capacity, Layout, Nodes
from mce.errors import InputError
from mce.storage import Folder
from mce.study import Ablation
from mce.study.declaration import SingleRun
from mce.study.plan import Plan
from mce.study.records import LiveRun
from mce.study.schedule import Schedule
from mce.study.store import Store


def schedule_of(study, folder):
    plan, store = Plan(study), Store(Folder.open(folder))
    store.create()
    prepare_data(plan, store, Layout(), print)
    return Schedule(plan, store)


def three_seeds(folder, task="tests.toy:Toy"):
    return schedule_of(Ablation(tasks=[task], methods=["none"], preset="smoke", seeds=3), folder)


def reach(schedule, job, step):
    live = LiveRun(step=step, curve=[])
    schedule.store.checkpoints(job.spec.key).write("live.json", live.model_dump_json())


def statuses(schedule):
    return {run.spec.seed: run.status for run in schedule.runs.values()}


def test_a_crash_in_one_seed_spares_the_seeds_that_shared_its_job(tmp_path, monkeypatch):
    from mce.engine import jobs as module

    def execute(spec, *args, real=module.execute):
        if spec.seed == 1:
            raise RuntimeError("only this seed")
        real(spec, *args)

    monkeypatch.setattr(module, "execute", execute)
    schedule, sizes = three_seeds(tmp_path), []
    while jobs := schedule.take(together=True):
        sizes.append(len(jobs))
        schedule.finish(jobs, run_here(jobs, schedule.store, Layout()), retries=3)
    assert sizes == [3, 1] and statuses(schedule) == {0: "ok", 1: "failed", 2: "ok"}
    assert list(schedule.state.errors.values()) == ["RuntimeError: only this seed"]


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
    schedule, taken = three_seeds(tmp_path), []
    while not schedule.runs:
        jobs = schedule.take(together=True)
        reach(schedule, jobs[0], steps[len(taken)])
        taken.append([job.spec.seed for job in jobs])
        schedule.finish(jobs, WORKER_DIED, retries)
    assert taken == [[0, 1, 2]] * tries and statuses(schedule) == {0: "failed"}
    assert [job.spec.seed for job in schedule.take(together=True)] == [1, 2]


def test_a_run_that_reserved_a_gpu_and_finds_none_fails_and_says_so(tmp_path):
    schedule = three_seeds(tmp_path)
    jobs = schedule.take(together=False)
    failure = run_here(jobs, schedule.store, Layout(gpus=0.5))
    assert "reserved a GPU" in failure.cause and not failure.passing
    assert schedule.store.find(jobs[0].spec.id, tested=True) is None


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
    schedule, observer = three_seeds(tmp_path), mock.Mock()
    jobs, watch = schedule.take(together=True), stalls.Stalls(schedule.store, observer)

    def warnings_in(minutes):
        observer.reset_mock()
        for _ in range(minutes):
            clock.minutes += 1
            watch.look()
        return [call.args[0] for call in observer.warn.call_args_list]

    watch.follow("trial", jobs)
    watch.places_lacking = True
    assert warnings_in(60) == []
    for step in (10, 20, 30):
        reach(schedule, jobs[0], step)
        assert warnings_in(14) == []
    (warning,) = warnings_in(60)
    assert "seed 0) has been at step 30 for 15 minutes" in warning
    run_here(jobs[:1], schedule.store, Layout())
    (warning,) = warnings_in(60)
    assert "seed 1) has not reached its first step" in warning


def test_a_run_in_this_process_is_watched_too(tmp_path, monkeypatch):
    monkeypatch.setattr(stalls, "STALL_SECONDS", 0.3)
    study = SingleRun(tasks=["tests.toy:Toy"], preset="smoke", settings={"pause": 0.4})
    schedule, observer = schedule_of(study, tmp_path), mock.Mock()
    train_missing(schedule, Layout(), lambda layout: None, observer)
    assert "may be stuck" in observer.warn.call_args.args[0] and statuses(schedule) == {0: "ok"}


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
