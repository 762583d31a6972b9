"""SIGTERM, in programs of their own."""

import signal
import sys
import textwrap

from tests.processes import Program, run

PROGRAM = """
import ctypes, multiprocessing, os, signal, threading, time
from mce.cli import stopping

stopping.SECONDS_TO_CLEAN_UP = {seconds}
try:
    with stopping.sigterm_interrupts(threading.Event(), last_words="out of time"):
{body}
except KeyboardInterrupt:
    print("interrupted")
time.sleep({seconds} + 0.5)
print("went on")
"""


def command(body, seconds=0.1):
    body = textwrap.indent(textwrap.dedent(body), " " * 8)
    return sys.executable, "-u", "-c", PROGRAM.format(body=body, seconds=seconds)


def test_it_ends_a_call_that_python_cannot_interrupt():
    deadlock = """
        lock, libc = ctypes.create_string_buffer(64), ctypes.CDLL(None)
        libc.pthread_mutex_lock(lock)
        threading.Timer(1, print, ["blocked"]).start()
        libc.pthread_mutex_lock(lock)
    """
    with Program(*command(deadlock)) as program:
        program.until(lambda: "blocked" in program.output)
        program.process.send_signal(signal.SIGTERM)
        assert program.wait(status=143, timeout=60) == "blocked\nout of time\n"


def test_it_ends_a_program_that_swallows_the_interrupt():
    swallowing = """
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt:
            time.sleep(60)
    """
    assert run(*command(swallowing), status=143) == "out of time\n"


def test_a_program_that_cleans_up_in_time_goes_on():
    output = run(*command("signal.raise_signal(signal.SIGTERM)", seconds=2))
    assert output == "interrupted\nwent on\n"


def test_one_sent_to_a_forked_child_leaves_the_parent_running():
    forking = """
        child = multiprocessing.get_context("fork").Process(
            target=signal.raise_signal, args=[signal.SIGTERM]
        )
        child.start()
        child.join()
        time.sleep(1)
    """
    assert run(*command(forking)).endswith("went on\n")
