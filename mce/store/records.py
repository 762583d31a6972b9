"""What is stored about a run and about prepared data."""

import hashlib
from typing import Literal, TypeVar

from pydantic import BaseModel, JsonValue, ValidationError

from mce.errors import DamagedError, damaged
from mce.spec import RunSpec
from mce.storage import Folder
from mce.training.checkpoint import State, unpack

Metrics = dict[str, dict[str, float]]
Model = TypeVar("Model", bound=BaseModel)


def read_model(folder: Folder, name: str, model: type[Model]) -> Model | None:
    """None if the file is missing or damaged. To a study, both mean that it is yet to be made."""
    try:
        return model.model_validate_json(folder.read(name) or b"")
    except ValidationError:
        return None


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def unpack_stored(content: bytes | None, file: Folder) -> State:
    try:
        return unpack(content or b"", str(file))
    except DamagedError as error:
        raise damaged(file) from error


class RunRecord(BaseModel):
    """The marker of a finished run. `attempt` names the files that belong to it.

    `seconds` and `cpu_seconds` cover the attempt that finished, on the first worker. `about` is
    what the task says of its models, such as where their word vectors came from.
    """

    spec: RunSpec
    status: Literal["ok", "failed"]
    cause: str = ""
    attempt: str = ""
    summary: dict[str, float] = {}
    curve: list[dict[str, float]] = []
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    layout: dict[str, int | str] = {}
    versions: dict[str, str] = {}
    about: dict[str, str] = {}


class Run(RunRecord):
    """A record with its evaluation: metrics by split."""

    metrics: Metrics = {}


class LiveRun(BaseModel):
    """A run that is still training."""

    step: int
    curve: list[dict[str, float]]


class PreparedTable(BaseModel):
    """The marker of one table: the rows in each of its files."""

    sizes: list[int]
    notes: list[str]


class PreparedData(BaseModel):
    """The marker of prepared data: the rows in each file of each split and side table.

    `pictures` holds the size in bytes of each picture of examples.
    """

    description: str
    files: dict[str, list[int]]
    side_tables: dict[str, list[int]] = {}
    pictures: dict[str, int] = {}
    recipe: dict[str, JsonValue] = {}
    notes: list[str] = []


class Derived(BaseModel):
    """The marker of what a bias-only model defines: the name of its file, and its splits' sizes."""

    file: str
    sizes: dict[str, int]
    notes: list[str]
