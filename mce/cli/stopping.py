"""SIGTERM, which `ray job stop`, Slurm and Kubernetes send where a person would press Ctrl-C."""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Iterator

TERMINATED = 128 + signal.SIGTERM
# Slurm and Kubernetes kill after 30 seconds.
SECONDS_TO_CLEAN_UP = 20.0


@contextlib.contextmanager
def sigterm_interrupts(terminated: threading.Event, last_words: str) -> Iterator[None]:
    """SIGTERM sets `terminated` and raises KeyboardInterrupt.

    If the block has not ended soon after, the program prints `last_words` and exits.
    """

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut the clean-up
        terminated.set()  # Ray, while it waits, swaps the exception for one of its own
        raise KeyboardInterrupt

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.enter_context(_deadline(last_words))
            before = signal.signal(signal.SIGTERM, interrupt)
            stack.callback(signal.signal, signal.SIGTERM, before or signal.SIG_DFL)
        yield


@contextlib.contextmanager
def _deadline(last_words: str) -> Iterator[None]:
    """The same signal often ends Ray's head too, and a call to a dead head blocks for a minute.

    No Python handler runs meanwhile. The signal's number still reaches the wake-up socket.
    """
    heard, told = socket.socketpair()
    told.setblocking(False)
    ended = threading.Event()

    def watch() -> None:
        with heard:
            while signals := heard.recv(64):
                if signal.SIGTERM in signals and not ended.wait(SECONDS_TO_CLEAN_UP):
                    with contextlib.suppress(OSError):  # whatever read the output may have gone
                        os.write(2, f"{last_words}\n".encode())  # `print` could wait for a lock
                    os._exit(TERMINATED)

    def forget_in_a_child() -> None:
        """Or a SIGTERM to a forked process, such as a pool's worker, would end this one."""
        if not ended.is_set():
            signal.set_wakeup_fd(-1)

    os.register_at_fork(after_in_child=forget_in_a_child)
    threading.Thread(target=watch, daemon=True).start()
    with told:
        before = signal.set_wakeup_fd(told.fileno())
        try:
            yield
        finally:
            ended.set()
            signal.set_wakeup_fd(before)
