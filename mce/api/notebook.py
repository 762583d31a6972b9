"""Progress in a Jupyter notebook, which claims to be a terminal but cannot redraw like one."""

import html
import sys
from collections.abc import Iterable

from rich.console import Console

from mce.engine.pace import Pace
from mce.report.terminal import LiveProgress


def in_notebook() -> bool:
    return "ipykernel" in sys.modules and sys.modules["IPython"].get_ipython() is not None


def plain_console() -> Console:
    """No colours, no wrapping, and no HTML."""
    console = Console(force_jupyter=False, force_terminal=False, markup=False, emoji=False)
    console.width, console.soft_wrap = 200, True
    return console


class NotebookProgress(LiveProgress):
    """A line for each run as it ends, and one bar that is replaced as the runs go on."""

    def __init__(self, console: Console, already_stored: Iterable[str], pace: Pace) -> None:
        super().__init__(console, already_stored, pace)
        self._output = None

    def __exit__(self, *error: object) -> None:
        if self._output is not None:
            self._output.update({"text/plain": ""}, raw=True)

    def show_status(self, doing: str, total: int) -> None:
        bar = f'<progress value="{len(self.seen)}" max="{total}"></progress> {html.escape(doing)}'
        content = {"text/html": bar, "text/plain": doing}
        if self._output is None:
            display = sys.modules["IPython"].display.display
            self._output = display(content, raw=True, display_id=True)
        else:
            self._output.update(content, raw=True)
