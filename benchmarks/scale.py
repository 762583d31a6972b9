"""How many places one driver keeps busy, with its store on a real S3 server (SeaweedFS's `weed`).

python -m benchmarks.scale driver 5000 50000
python -m benchmarks.scale tune

`driver` is the real scheduler, store and progress thread, without Ray. Each of its requests is
counted, and takes 30 ms more. Its 256 slots are simulated: a run takes a minute on a clock that
also advances by all the time that the driver really takes.
`tune` is the whole product. A machine cannot hold 256 workers, so 16 take runs of a sixteenth of a
minute, which is the same traffic.
"""

import contextlib
import heapq
import io
import multiprocessing
import os
import re
import select
import socket
import socketserver
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from pyarrow import fs
from rich.console import Console

from mce.analysis.results import SEEDS_RESAMPLED, Results
from mce.artifacts.run import RunArtifact
from mce.engine.jobs import Outcome, build_here
from mce.engine.local import build_on_driver
from mce.engine.resources import Layout
from mce.engine.scheduler import Scheduler
from mce.report.terminal import LiveProgress
from mce.report.watch import watching
from mce.storage import Folder
from mce.store.layout import Store
from mce.store.records import RunRecord
from mce.study import Sweep
from tests.building import prepare_data
from tests.processes import S3_KEYS, free_port, make_bucket, s3_server, s3_uri

PLACES, RUN_SECONDS, SETTINGS = 256, 60, 50
REAL_PLACES, REAL_RUNS = 16, 800
DELAY = 0.03
TASK = "tests.toy:Toy"


class Copier:
    """Stands in for the workers. Each method trains once, and its other runs are copies."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.originals: dict[tuple[str, bool], tuple[RunRecord, dict[str, bytes]]] = {}

    def run(self, job: RunArtifact) -> Outcome:
        """SeaweedFS now and then loses an upload. A study would try the run again too."""
        with contextlib.suppress(OSError):
            return self._run(job)
        return self._run(job)

    def _run(self, job: RunArtifact) -> Outcome:
        store, kind = Store(self.store.out), (job.spec.method, job.tested)
        folder = store.run_folder(job.key)
        if kind not in self.originals:
            outcome = build_here([job], store, Layout())
            record = store.record(job.key, job.tested)
            assert record is not None
            names = [name for name in folder.names() if name.startswith(record.attempt)]
            self.originals[kind] = record, {name: folder.read(name) or b"" for name in names}
            return outcome
        record, files = self.originals[kind]
        for name, content in files.items():
            if name.endswith(".json") or job.spec.seed < SEEDS_RESAMPLED:
                folder.write(name, content)
        marker = record.model_copy(update={"spec": job.spec}).model_dump_json()
        folder.write("tested.json" if job.tested else "dev.json", marker)
        return Outcome(None, store.run_files)


class SlowProxy(socketserver.ThreadingTCPServer):
    """Stands between the driver and the server, and counts and delays each request."""

    daemon_threads = True

    def __init__(self, port: int) -> None:
        self.requests = 0

        def relay(client: socket.socket, *_: object) -> None:
            with socket.create_connection(("127.0.0.1", port)) as server:
                other = {client: server, server: client}
                for end in other:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while data := (end := select.select(list(other), [], [])[0][0]).recv(1 << 20):
                    if end is client and re.match(rb"(GET|HEAD|PUT|POST|DELETE) /", data):
                        self.requests += 1
                        time.sleep(DELAY)
                    other[end].sendall(data)

        super().__init__(("127.0.0.1", 0), relay)  # type: ignore[arg-type]
        threading.Thread(target=self.serve_forever, daemon=True).start()


def simulate(study: Sweep, store: Store, copier: Copier) -> tuple[Scheduler, float, float]:
    """Returns the driver's seconds, and the share of slots busy while any run waited."""
    plan = study.plan()
    prepare_data(plan, copier.store)
    started, copying = time.monotonic(), 0.0
    scheduler = Scheduler(plan, store)
    build_on_driver(scheduler, Layout(), print)
    scheduler.save()
    progress = LiveProgress(Console(file=io.StringIO()), [], scheduler.pace)
    ends: list[tuple[float, int, RunArtifact]] = []
    idle = busy = filled_until = unspent = 0.0

    def now() -> float:
        return time.monotonic() - started - copying + idle

    with watching(scheduler, progress.update):
        while not scheduler.finished:
            while len(ends) < PLACES and (jobs := scheduler.take()):
                (job,) = jobs
                assert isinstance(job, RunArtifact)
                heapq.heappush(ends, (now() + RUN_SECONDS, id(job), job))
                if not job.tested:
                    busy, filled_until = busy + RUN_SECONDS, now()
                    unspent = sum(max(0, end - filled_until) for end, *_ in ends)
            end, _, job = heapq.heappop(ends)
            before = time.monotonic()
            outcome = copier.run(job)
            copying += time.monotonic() - before
            idle += max(0, end - now())
            scheduler.finish([job], outcome)
            scheduler.save(at_most_every=0.5)
        scheduler.save()
        store.save_index(scheduler.state.id)
    share = (busy - unspent) / (PLACES * filled_until) if busy else 1.0
    return scheduler, time.monotonic() - started - copying, share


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


def driver(runs: int, port: int) -> None:
    proxy, direct = SlowProxy(port), Store(Folder.open(s3_uri("127.0.0.1", port, str(runs))))
    out = Folder.open(s3_uri("127.0.0.1", proxy.server_address[1], str(runs)))
    direct.create()
    _, seconds, busy = simulate(sweep(runs), Store(out), Copier(direct))
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    before, started = proxy.requests, time.monotonic()
    assert len(Results.read(Store(out)).runs) > runs
    opening = f"opens in {proxy.requests - before} requests and {time.monotonic() - started:.0f} s"
    cost = f"{seconds:.1f} s | {int(peak) / 2**20:.2f} GiB"
    print(f"| {runs:,} runs | {busy:.1%} busy | {cost} | {opening} |")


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
        mce.sweep(
            task=TASK,
            out=out,
            confirm_seeds=2,
            all_seeds=True,
            progress=False,
            executor="ray",
            **options,
        )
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
            arguments = (int(size), port)
            process = multiprocessing.get_context("spawn").Process(target=driver, args=arguments)
            process.start()
            process.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
