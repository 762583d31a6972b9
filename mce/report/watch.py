"""Following a running study as it was last saved, beside the thread that runs it."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from mce.analysis.results import Results
from mce.engine.scheduler import Scheduler
from mce.store.state import StudyState


@contextlib.contextmanager
def watching(scheduler: Scheduler, observer: Callable[[Results], None]) -> Iterator[None]:
    """Show the observer fresh results about once a second, and once more on a normal exit."""
    stop = threading.Event()

    def look() -> None:
        with contextlib.suppress(OSError):  # storage trouble is for the study itself to report
            state = StudyState.model_validate_json(scheduler.saved)
            observer(Results(scheduler.store, state, dict(scheduler.runs), look_up=False))

    def follow() -> None:
        pause = 1.0
        while not stop.wait(pause):
            started = time.thread_time()
            look()
            pause = max(1.0, 50 * (time.thread_time() - started))

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(timeout=5)  # it may be waiting for a bucket
    if not thread.is_alive():
        look()
