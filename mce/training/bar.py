"""Shows training progress: a bar on a terminal or in a notebook, and plain lines elsewhere."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich import progress as widgets
from rich.console import Console

from mce.training.progress import Progress

SECONDS_BETWEEN_LINES = 30


@contextlib.contextmanager
def progress_bar(name: str, total: int, show: bool) -> Iterator[Callable[[Progress], None]]:
    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    last_line = time.monotonic()
    with widgets.Progress(
        widgets.TextColumn("{task.description}", markup=False),
        widgets.BarColumn(),
        widgets.MofNCompleteColumn(),
        widgets.TimeElapsedColumn(),
        console=console,
        disable=not (show and live),
    ) as bar:
        task = bar.add_task(name, total=total)

        def update(progress: Progress) -> None:
            nonlocal last_line
            text = f"{name}  loss {progress.losses[-1]:.3f}"
            bar.update(task, completed=progress.step, description=text)
            if show and not live and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                console.print(f"{text}  step {progress.step} of at most {total}", markup=False)

        yield update
