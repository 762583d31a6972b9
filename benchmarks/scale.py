"""How many places one driver keeps busy, with its store on a real S3 server (SeaweedFS's `weed`).

python -m benchmarks.scale driver 5000 50000
python -m benchmarks.scale tune

`driver` is the real schedule, store and progress thread, without Ray. Its 256 places are simulated:
a run takes a minute on a clock that also advances by all the time that the driver really takes.
`tune` is the whole product. A machine cannot hold 256 workers, so 16 take runs of a sixteenth of a
minute, which is the same traffic.
"""

import contextlib
import heapq
import io
import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from pyarrow import fs
from rich.console import Console

from mce.engine.jobs import run_here
from mce.engine.launch import prepare_data
from mce.engine.resources import Layout
from mce.report.files import write_files
from mce.report.terminal import LiveProgress
from mce.report.watch import watching
from mce.storage import Folder
from mce.study.declaration import Study, Sweep
from mce.study.plan import Plan
from mce.study.records import RunRecord
from mce.study.results import SEEDS_RESAMPLED, Results
from mce.study.schedule import Schedule
from mce.study.store import Store
from mce.study.waiting import Job
from tests.processes import S3_KEYS, free_port, make_bucket, s3_server, s3_uri

PLACES, RUN_SECONDS, SETTINGS = 256, 60, 50
REAL_PLACES, REAL_RUNS = 16, 800
TASK = "tests.toy:Toy"


class Copier:
    """Stands in for the workers. Each method trains once, and its other runs are copies."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.originals: dict[tuple[str, bool], tuple[RunRecord, dict[str, bytes]]] = {}

    def run(self, job: Job) -> None:
        kind, folder = (job.spec.method, job.tested), self.store.run_folder(job.spec.key)
        if kind not in self.originals:
            assert run_here([job], self.store, Layout()) is None
            record = self.store.record(job.spec.key, job.tested)
            assert record is not None
            names = [name for name in folder.names() if name.startswith(record.attempt)]
            self.originals[kind] = record, {name: folder.read(name) or b"" for name in names}
            return
        record, files = self.originals[kind]
        for name, content in files.items():
            if name.endswith(".json") or job.spec.seed < SEEDS_RESAMPLED:
                folder.write(name, content)
        marker = record.model_copy(update={"spec": job.spec}).model_dump_json()
        folder.write("tested.json" if job.tested else "dev.json", marker)


def simulate(study: Study, out: str) -> tuple[Schedule, float, float]:
    """Returns the driver's seconds, and the share of places busy while any run waited."""
    store, layout = Store(Folder.open(out)), Layout()
    store.create()
    plan, copier = Plan(study, store=store), Copier(store)
    prepare_data(plan, store, layout, print)
    started, copying = time.monotonic(), 0.0
    schedule = Schedule(plan, store)
    schedule.save()
    progress = LiveProgress(Console(file=io.StringIO()), [], schedule.pace)
    ends: list[tuple[float, int, Job]] = []
    idle = busy = filled_until = 0.0

    def now() -> float:
        return time.monotonic() - started - copying + idle

    with watching(schedule, progress.update):
        while not schedule.finished:
            while len(ends) < PLACES and (jobs := schedule.take(together=False)):
                heapq.heappush(ends, (now() + RUN_SECONDS, id(jobs[0]), jobs[0]))
                if not jobs[0].tested:
                    busy, filled_until = busy + RUN_SECONDS, now()
                    unspent = sum(max(0, end - filled_until) for end, *_ in ends)
            end, _, job = heapq.heappop(ends)
            before = time.monotonic()
            copier.run(job)
            copying += time.monotonic() - before
            idle += max(0, end - now())
            schedule.finish([job], None)
            schedule.save(at_most_every=0.5)
        schedule.save()
    share = (busy - unspent) / (PLACES * filled_until) if busy else 1.0
    return schedule, time.monotonic() - started - copying, share


def sweep(runs: int, **settings: object) -> Sweep:
    seeds, settings = runs // SETTINGS, {"max_steps": 1, **settings}
    return Sweep(
        tasks=[TASK],
        sampler="random",
        trials=SETTINGS,
        seeds=seeds,
        confirm_seeds=2,
        all_seeds=True,
        settings=settings,
    )


def driver(runs: int, out: str) -> None:
    schedule, seconds, busy = simulate(sweep(runs), out)
    started = time.monotonic()
    write_files(Results(schedule.store, schedule.state, schedule.runs))
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    cost = f"{1000 * seconds / runs:.1f} ms a run | {int(peak) / 2**20:.2f} GiB"
    print(
        f"| {runs:,} runs | {busy:.1%} busy | {cost} | report {time.monotonic() - started:.0f} s |"
    )


def tune(out: str) -> None:
    from unittest import mock

    import mce
    from mce.engine import launch, session
    from mce.engine.resources import Capacity, Nodes

    study, start = sweep(REAL_RUNS, pause=RUN_SECONDS * REAL_PLACES / PLACES), session._init

    def with_many_cpus(*given: object, **more: object) -> None:
        start(*given, num_cpus=REAL_PLACES, **more)  # type: ignore[arg-type]

    with (
        mock.patch.object(session, "_init", with_many_cpus),
        mock.patch.object(launch, "this_machine", lambda: Capacity(Nodes(REAL_PLACES, 0))),
    ):
        options = {
            name: getattr(study, name) for name in ("sampler", "trials", "seeds", "settings")
        }
        mce.sweep(task=TASK, out=out, confirm_seeds=2, all_seeds=True, progress=False, **options)
    store = Store(Folder.open(out))
    runs = Results.read(store).runs.values()
    files = store.root.filesystem.get_file_info(
        fs.FileSelector(f"{store.root.path}/runs", recursive=True)
    )
    ended = sorted(file.mtime.timestamp() for file in files if file.base_name == "dev.json")
    steady = ended[len(ended) // 4 : -len(ended) // 8]  # once every worker has started
    cycle = REAL_PLACES * (steady[-1] - steady[0]) / (len(steady) - 1)
    each = sorted(run.seconds for run in runs)[len(runs) // 2]
    print(f"| Tune | {REAL_PLACES / cycle:.1f} runs a second | {cycle - each:.2f} s between runs |")


@contextlib.contextmanager
def bucket() -> Iterator[int]:
    os.environ.update(S3_KEYS, AWS_EC2_METADATA_DISABLED="true", WANDB_MODE="disabled")
    port = free_port()
    with tempfile.TemporaryDirectory() as folder, s3_server(folder, "127.0.0.1", port) as server:
        server.until(lambda: make_bucket(s3_uri("127.0.0.1", port, "ready")))
        yield port


def main(part: str, *sizes: str) -> None:
    with bucket() as port:
        if part == "tune":
            tune(s3_uri("127.0.0.1", port, "tune"))
        for size in sizes:  # each in a new process, whose peak memory is its own
            arguments = (int(size), s3_uri("127.0.0.1", port, size))
            process = multiprocessing.get_context("spawn").Process(target=driver, args=arguments)
            process.start()
            process.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
