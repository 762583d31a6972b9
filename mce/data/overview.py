"""What was understood of a user's data, to be shown before training and in the report."""

from pydantic import BaseModel


class Overview(BaseModel):
    """`classes` and `groups` have a count for each of the `splits`. `columns` is by role."""

    splits: list[str]
    classes: dict[str, list[int]]
    groups: dict[str, list[int]]
    columns: dict[str, list[str]]
    unread: list[str]

    def size(self, split: str) -> int:
        return sum(counts[self.splits.index(split)] for counts in self.classes.values())
