"""The design of `mce audit`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mce.designs.train import SingleRun
from mce.errors import InputError

if TYPE_CHECKING:
    from mce.planning import Plan
    from mce.report.publisher import Publisher


@dataclass(frozen=True, kw_only=True)
class Audit(SingleRun):
    """Find out whether your data has a shortcut, and what it is."""

    outputs = ("scores.parquet", "audit.html")
    command = "audit"
    name: str = "audit"
    tasks: Sequence[str] = ()
    methods: Sequence[str] = ("mce",)

    def plan(self) -> "Plan":
        from mce.methods import get_method
        from mce.tasks import OWN_DATA_TASKS

        if not set(self.tasks) <= set(OWN_DATA_TASKS):
            raise InputError("An audit is for your own data. Give --task image, text or table.")
        if not all(get_method(method).auditable for method in self.methods):
            raise InputError("An audit needs a low-capacity model. Use --method mce or no-ci.")
        return super().plan()

    def publish(self, publisher: "Publisher") -> None:
        if publisher.results.failures():
            publisher.report()
        else:
            publisher.audit()
