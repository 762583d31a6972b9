"""Following a running study through its store, beside the thread that runs it."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from mce.study.records import Run
from mce.study.results import Results
from mce.study.store import Store


@contextlib.contextmanager
def watching(store: Store, study_id: str, observer: Callable[[Results], None]) -> Iterator[None]:
    """Show the observer fresh results about once a second, and once more on a normal exit."""
    stop, known = threading.Event(), dict[str, Run]()

    def look() -> None:
        with contextlib.suppress(OSError):  # storage trouble is for the study itself to report
            observer(Results(store, store.study(study_id), known))

    def follow() -> None:
        pause = 1.0
        while not stop.wait(pause):
            started = time.thread_time()
            look()
            pause = min(30.0, max(1.0, 50 * (time.thread_time() - started)))

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(timeout=5)  # it may be waiting for a bucket
    if not thread.is_alive():
        look()
