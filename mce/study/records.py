"""What is stored about a run and about prepared data."""

from typing import Literal

from pydantic import BaseModel

from mce.study.spec import RunSpec

Metrics = dict[str, dict[str, float]]


class RunRecord(BaseModel):
    """The marker of a finished run. `attempt` names the files that belong to it.

    `seconds` and `cpu_seconds` cover the attempt that finished, on the first worker.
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


class Run(RunRecord):
    """A record with its evaluation: metrics by split."""

    metrics: Metrics = {}


class LiveRun(BaseModel):
    """A run that is still training."""

    step: int
    curve: list[dict[str, float]]


class PreparedData(BaseModel):
    """The marker of prepared data: the rows in each file of each split."""

    description: str
    files: dict[str, list[int]]
