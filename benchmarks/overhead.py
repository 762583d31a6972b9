"""What a whole study costs beyond its runs. Name `help`, `pool` or `scale` to measure only that."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import row

ROOT = Path(__file__).parent.parent
QUICK = ("ablate", "--task", "mnist-background", "--method", "mce", "--seeds", "20")
TRIVIAL = ("ablate", "--task", "tests.toy:Toy", "--set", "max_steps=1", "--method", "mce", "no-ci")
TRIVIAL_METHODS = 5


def seconds(*command: str) -> float:
    start = time.monotonic()
    subprocess.run([sys.executable, *command], check=True, cwd=ROOT, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def bare_pool(out: str) -> None:
    """The same runs into the same kind of store, with no Ray, report or W&B."""
    from mce.engine.jobs import build_here
    from mce.engine.local import build_on_driver
    from mce.engine.resources import Layout
    from mce.engine.scheduler import Scheduler
    from mce.storage import Folder
    from mce.store.layout import Store
    from mce.study import Ablation

    plan = Ablation(tasks=["mnist-background"], methods=["mce"], seeds=20).plan()
    store = Store(Folder.open(out))
    scheduler = Scheduler(plan, store)
    build_on_driver(scheduler, Layout(), print)
    jobs = [([job], store, Layout()) for job in scheduler.waiting.upto()]
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        assert not any(done.failure for done in pool.starmap(build_here, jobs, chunksize=1))


def main(parts: list[str]) -> None:
    os.environ.setdefault("WANDB_MODE", "offline")
    with tempfile.TemporaryDirectory() as out:
        if "help" in parts:
            row("`mce --help`", f"{min(seconds('-m', 'mce', '--help') for _ in range(5)):.2f} s")
        if "pool" in parts:
            ours = seconds("-m", "mce", *QUICK, "--max-concurrent", "2", "--out", f"{out}/study")
            bare = seconds(__file__, "--bare", f"{out}/bare")
            row("40 quick runs, beside a bare pool of two", f"{ours / bare:.2f}× of {bare:.0f} s")
        if "scale" in parts:
            flags = ("-m", "mce", *TRIVIAL, "no-bp", "adversary", "--seeds")
            few, many, again = (
                seconds(*flags, str(runs // TRIVIAL_METHODS), "--out", f"{out}/{runs}")
                for runs in (500, 5000, 5000)
            )
            row("5,000 trivial runs, beside 500", f"{many / few:.1f}× of {few:.0f} s")
            row("Those 5,000 again, all stored", f"{again:.1f} s")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--bare"]:
        bare_pool(sys.argv[2])
    else:
        main(sys.argv[1:] or ["help", "pool", "scale"])
