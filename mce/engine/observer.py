"""What the engine has to tell the user that the store does not show."""


class Observer:
    """This one listens to nothing. The terminal's prints."""

    def waiting(self, reason: str | None) -> None:
        """Why runs have no place, or None once they do. The same reason comes many times."""

    def warn(self, text: str) -> None:
        """Something that looks wrong, but does not stop the study."""
