"""What the study's process and the sender say to each other."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mce.report.curves import Curve
from mce.storage import Folder


@dataclass(frozen=True)
class Setup:
    """The first message. `folder` is for W&B's local files. The other two are in the store."""

    project: str
    group: str
    folder: Path
    offline_receipts: Folder
    sweep_ids: Folder


@dataclass(frozen=True)
class Sweep:
    """A search. `members` are the keys of its runs. Sent by itself, it means that it has ended."""

    key: str
    config: dict[str, object]
    members: list[str]


@dataclass(frozen=True)
class Outcome:
    """What a finished run shows.

    `identity` is the part of its summary by which a server's copy is known to be up to date.
    `tables` are headers and rows, and `images` are PNG files and captions.
    """

    identity: dict[str, object]
    summary: dict[str, object] = field(default_factory=dict)
    curve: Curve = field(default_factory=list)
    tables: dict[str, tuple[list[str], Sequence[Sequence[object]]]] = field(default_factory=dict)
    images: dict[str, tuple[bytes, str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    """A setting, or the study's summary. `content` changes when there is more to show."""

    key: str
    name: str
    job_type: str
    content: str
    config: dict[str, object] = field(default_factory=dict)
    notes: str | None = None
    sweep: Sweep | None = None
    live: Curve = field(default_factory=list)
    outcome: Outcome | None = None


Item = Run | Sweep


def is_final(item: Item) -> bool:
    """A final item is answered with `sent` or `failed`. A live curve is not."""
    return isinstance(item, Sweep) or item.outcome is not None


@dataclass(frozen=True)
class Event:
    """News from the sender.

    | `kind`    | Means                                 | `text`                       |
    | --------- | ------------------------------------- | ---------------------------- |
    | `ready`   | The client has read its settings      | Seconds to wait for progress |
    | `offline` | Runs go to local folders              |                              |
    | `group`   | The server has accepted the login     | The group's address          |
    | `sweep`   | The sweep `key` exists                | Its address                  |
    | `sent`    | The final item `key` has arrived      |                              |
    | `failed`  | The final item `key`, if any, has not | The cause                    |
    | `ended`   | The sender takes nothing more         | The cause                    |
    | `stopped` | SIGTERM ended it, as it does the job  |                              |
    """

    kind: Literal["ready", "offline", "group", "sweep", "sent", "failed", "ended", "stopped"]
    text: str = ""
    key: str = ""
