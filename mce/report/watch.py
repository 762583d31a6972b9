"""Following a running study through its store, beside the thread that runs it."""

import contextlib
import shlex
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rich.console import Console

from mce.report.figure import Picture
from mce.report.wandb_view import WandbView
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
        thread.join(timeout=60)
    if not thread.is_alive():
        look()


class SafeWandb:
    """W&B is a view of the store. After its first failure it is dropped, and the study goes on."""

    def __init__(self, console: Console, store: Store, folder: Path) -> None:
        self.console, self.view = console, WandbView(store, folder)
        self.active, self._lock = self.view.mode != "disabled", threading.Lock()

    def update(self, results: Results) -> None:
        self._try(lambda: self.view.update(results))

    def finish(self, results: Results, pictures: Sequence[Picture]) -> None:
        """Send what is left, and say where to find it."""
        self.update(results)
        self._try(lambda: self.view.summarise(results, pictures))
        self.close()
        if not self.active:
            return
        if self.view.mode == "online":
            where = self.view.url or f"project {self.view.project}, group {results.state.id}"
        else:
            runs = shlex.quote(str(self.view.folder / "wandb"))
            where = f"logged offline; upload with: wandb sync {runs}/offline-run-*"
        self.console.print(f"{'W&B':<8}{where}")

    def close(self) -> None:
        self._try(self.view.close)

    def _try(self, action: Callable[[], None]) -> None:
        with self._lock:
            try:
                if self.active:
                    action()
            except Exception as error:
                self.active = False
                cause = (str(error).strip() or type(error).__name__).splitlines()[0]
                self.console.print(
                    f"Warning: W&B failed ({cause}). Results are not affected; "
                    "`mce report` on the --out folder sends them later.",
                    style="yellow",
                )
