"""What goes wrong inside a user's own code, shown with the lines at which it did."""

import contextlib
import itertools
import sys
import traceback
from collections.abc import Iterator
from types import FrameType

import torch

from mce.errors import DivergedError, InputError, first_line
from mce.plugins.modules import is_local, is_plugged_in


class UserCodeError(InputError):
    """A user's code raised an error or called `sys.exit`. The message ends with `traceback`.

    `cause` is that error in one line. It is `transient` if it came from storage or the network, so
    that another try may succeed.
    """

    def __init__(
        self, message: str, cause: str = "", traceback: str = "", transient: bool = False
    ) -> None:
        super().__init__(message)
        self.cause, self.traceback, self.transient = cause, traceback, transient


@contextlib.contextmanager
def users_code(what: str) -> Iterator[None]:
    """Turn an error or a `sys.exit` that passed through a user's code into a `UserCodeError`.

    `what` starts the message, as in "The model". Errors that touched no such code pass unchanged,
    and so do mce's own.
    """
    try:
        yield
    except (InputError, DivergedError):
        raise
    except (Exception, SystemExit) as error:
        frames = list(traceback.walk_tb(error.__traceback__))
        theirs = _from_the_users_first(frames)
        if not theirs or _is_ray_stopping_us(error, frames[-1][0]):
            raise
        if isinstance(error, SystemExit):
            cause = f"SystemExit: sys.exit({error.code!r}) was called"
        else:
            cause = f"{type(error).__name__}: {first_line(error)}"
        shown = traceback.TracebackException.from_exception(error)
        shown.stack = traceback.StackSummary.from_list(shown.stack[-len(theirs) :])
        text = "".join(shown.format()).rstrip()
        transient = isinstance(error, OSError | torch.distributed.DistError)
        raise UserCodeError(f"{what} failed ({cause}).\n{text}", cause, text, transient) from error


def _from_the_users_first(frames: list[tuple[FrameType, int]]) -> list[tuple[FrameType, int]]:
    # The first two are `users_code` and the `with` statement.
    return list(itertools.dropwhile(lambda entry: not _is_users(entry[0]), frames[2:]))


def _is_users(frame: FrameType) -> bool:
    module = frame.f_globals.get("__name__") or ""
    return is_plugged_in(module) or (module in sys.modules and is_local(module))


def _is_ray_stopping_us(error: BaseException, innermost: FrameType) -> bool:
    """Ray ends a worker with `sys.exit` in a signal handler, whatever code it is running."""
    module = innermost.f_globals.get("__name__") or ""
    return isinstance(error, SystemExit) and module.partition(".")[0] == "ray"
