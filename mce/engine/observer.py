"""Defines what the engine tells the user that the store does not show."""

from mce.engine.resources import Layout


class Observer:
    """Listens to nothing. The terminal's subclass prints."""

    def starting(self, layout: Layout) -> None:
        """An executor is about to start, with this layout."""

    def note(self, text: str) -> None:
        """Something is being prepared, or was found out meanwhile."""

    def training(self) -> None:
        """The data is prepared, and runs are about to start."""

    def waiting(self, reason: str | None) -> None:
        """Runs have no slot for this reason, or with None they do. A reason comes many times."""

    def warn(self, text: str) -> None:
        """Something looks wrong, but does not stop the study."""
