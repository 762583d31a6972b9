"""Wall time and peak memory of a command and all that it starts (Linux).

python benchmarks/measure.py python studies/sweep_w.py
"""

import contextlib
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    peak_gib: float


def measure(
    command: Sequence[str], output: IO[str] | None = None, interval: float | None = 3
) -> Cost:
    """Memory is the summed PSS, which counts shared pages once, sampled every `interval`."""
    started, peak = time.monotonic(), 0
    process = psutil.Popen(command, stdout=output)
    while True:
        try:
            status = process.wait(interval)
            break
        except psutil.TimeoutExpired:
            peak = max(peak, sum(map(_kibibytes, [process, *process.children(recursive=True)])))
    if status:
        raise subprocess.CalledProcessError(status, command)
    return Cost(time.monotonic() - started, peak / 2**20)


def _kibibytes(process: psutil.Process) -> int:
    with contextlib.suppress(OSError, IndexError):
        summary = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
        return int(summary.split("\nPss:")[1].split()[0])
    return 0


if __name__ == "__main__":
    cost = measure(sys.argv[1:])
    print(f"{cost.seconds:.0f} s, peak {cost.peak_gib:.2f} GiB")
