"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A request that cannot be carried out. The message names the cause and the fix."""


class MissingDataError(InputError):
    """A task's files are not there. The message says which, and where to get them."""


class DamagedError(InputError):
    """A file that mce wrote is no longer as it was written, or is gone."""


class DivergedError(FloatingPointError):
    """Training produced a value that is not finite."""


class RunError(RuntimeError):
    """No run of a study finished. The message has each cause."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest real one."""
    known = sorted(choices)
    near = difflib.get_close_matches(name.lower(), known, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(known)}.")


def damaged(file: object) -> DamagedError:
    """The error for a file that a study makes again."""
    return DamagedError(
        f"{file} is damaged or missing. Run the study's command again, which makes it anew."
    )


def first_line(error: BaseException) -> str:
    """Of another library's message, to quote in ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
