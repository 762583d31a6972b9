"""Defines what a kind of study provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from mce.options import Study

if TYPE_CHECKING:
    from mce.planning import Plan
    from mce.report.publisher import Publisher

SEARCH_OPTIONS = ("trials", "space", "all_seeds", "sampler", "halving", "minutes", "lag")


@dataclass(frozen=True, kw_only=True)
class Design(Study, ABC):
    """Turns its options into a plan. Its docstring's first line describes its command."""

    # The command that runs it.
    command: ClassVar[str] = ""
    # The files that `publish` writes at the top of `--out`, besides the report and the model.
    outputs: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def plan(self) -> "Plan":
        """Read the data, and say what to search, what to test and which sections to show."""

    def publish(self, publisher: "Publisher") -> None:
        """Write the outputs of the finished study."""
        publisher.report()
        publisher.model()
