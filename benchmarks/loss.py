"""The loss's time, error and memory, on logits recorded from training.

Name `full` to measure only a full W at 1,000 classes, which is very slow on a CPU.
"""

import cProfile
import multiprocessing
import pstats
import re
import sys
from pathlib import Path
from statistics import median
from typing import Any

import torch
from bfgs import BFGSLoss
from digits import Numbers, Step, gradients, recorded, trainer
from timing import DEVICE, clock, mnist, row

from mce import MCELoss
from mce.artifacts.base import prepare_process

# Functions of the solver, none of which calls another here.
PARTS = {
    ("paired", "factor"): "Hessians and their factors",
    ("paired", "backward"): "the backward solve",
    ("problem", "hessian"): "Hessians",
    ("curvature", "_factorise"): "factorisations",
    ("curvature", "inverse"): "conjugate gradients",
    ("solve", "_evaluate"): "objectives",
    ("problem", "gradient"): "gradients",
}


def seconds(loss: Any, steps: list[Step]) -> tuple[float, torch.Tensor]:
    """The median of the warm-started steps, and the last gradient."""
    times = []
    for step in steps:
        start, found = clock(), gradients(loss, step)
        times.append(clock() - start)
    return median(times[1:]), found


def profile(loss: MCELoss, steps: list[Step]) -> None:
    """Each part's share of the time, and its calls in a step."""
    gradients(loss, steps[0])
    with cProfile.Profile() as profiler:
        for step in steps[1:]:
            gradients(loss, step)
    stats: Any = pstats.Stats(profiler)
    parts = [
        f"{PARTS[key]} {taken / stats.total_tt:.0%} ({calls / (len(steps) - 1):.0f} calls)"
        for (path, _, name), (calls, _, _, taken, _) in stats.stats.items()
        if (key := (Path(path).stem, name)) in PARTS
    ]
    if products := sum(found[0] for key, found in stats.stats.items() if key[2] == "precondition"):
        parts.append(f"{products / (len(steps) - 1):.0f} products")
    row(f"Its profile at {loss.num_classes} classes", "; ".join(parts))


def error(found: torch.Tensor, step: Step) -> str:
    """Against the double-precision solve, which the tests hold to finite differences."""
    exact = gradients(MCELoss(step[0].shape[1]), (step[0].double(), step[1].double(), step[2]))
    return f"{(found - exact).norm() / exact.norm():.0e}"


def peak() -> float:
    """In GiB: of the GPU's memory, or else of this whole process."""
    if DEVICE == "cuda":
        return torch.cuda.max_memory_allocated() / 2**30
    (size,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(size) / 2**20


def cost(loss: MCELoss, steps: list[Step]) -> tuple[str, torch.Tensor]:
    before = peak()
    taken, found = seconds(loss, steps)
    return f"{taken:.2g} s; {peak() - before:.2f} GiB above {before:.2f}", found


def thousand(steps: list[Step], diagonal: bool) -> None:
    prepare_process(threads=1)
    loss = MCELoss(1000, diagonal=diagonal)
    (measured, found), (high, low, labels) = cost(loss, steps), steps[-1]
    shift = 1e-3 * found / found.square().sum()  # it should move the loss by 0.001
    up, down = (
        float(loss(*(torch.cat([high, low]) + s).chunk(2), labels)) for s in (shift, -shift)
    )
    check = (
        f"{loss.failures} failed solves; {abs((up - down) / 2e-3 - 1):.0e} from finite differences"
    )
    row(f"1,000 classes, batch 4,096{', diagonal' * diagonal}", f"{measured}; {check}")


def sigmoids() -> None:
    prepare_process(threads=1)
    torch.manual_seed(0)
    prior = -torch.arange(1.0, 3001).log() - 2
    draws = [torch.rand(512, 3000) < prior.sigmoid() for _ in range(3)]
    steps: Any = [
        [(t + torch.randn(512, 3000)).to(DEVICE) for _ in "hl"] + [t.to(DEVICE)] for t in draws
    ]
    measured, _ = cost(MCELoss(3000, log_prior=prior, likelihood="sigmoid"), steps)
    row("Sigmoids, 512 × 3,000, made-up logits", measured)


def apart(function: Any, *arguments: Any) -> None:
    """In a new process, so that its peak memory is its own."""
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()


def ten_and_hundred() -> None:
    steps = recorded(*mnist("mce", max_steps=60), last=40)
    (ours, found), (theirs, baseline) = (
        seconds(MCELoss(10), steps),
        seconds(BFGSLoss(10), steps[-10:]),
    )
    errors = f"gradient error {error(found, steps[-1])} and {error(baseline, steps[-1])}"
    times = f"{1000 * ours:.1f} ms and {1000 * theirs:.0f} ms"
    row("The loss at 1,000 × 10, beside BFGS", f"{theirs / ours:.0f}×: {times}; {errors}")
    profile(MCELoss(10), steps)

    pairs = trainer(2, batch_size=1024, max_steps=30, diagonal=True, alpha=0.002)
    steps = recorded(pairs, Numbers(2, 20_000, 0.9), last=6)
    for diagonal in (False, True):
        taken, _ = seconds(MCELoss(100, diagonal=diagonal), steps)
        what = f"100 classes, batch 1,024{', diagonal' * diagonal}, beside 10"
        row(what, f"{taken / ours:.1f}×: {1000 * taken:.0f} ms")
    profile(MCELoss(100), steps)


def main(full: bool) -> None:
    prepare_process(threads=1)
    if not full:
        ten_and_hundred()
        apart(sigmoids)
    triples = trainer(3, batch_size=4096, max_steps=25, method="no-ci")
    steps = recorded(triples, Numbers(3, 40_000, 0.9), last=2)
    apart(thousand, steps, not full)


if __name__ == "__main__":
    main(sys.argv[1:] == ["full"])
