"""A search's decisions, each stored when it is first made and replayed from then on."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from pydantic import BaseModel

from mce.store.layout import Store
from mce.store.records import read_model
from mce.store.state import SearchState, Suggestion

Decision = TypeVar("Decision", bound=BaseModel)


class _Promotion(BaseModel):
    """`among` were still in the search. If others are now, as after a crash, it does not apply."""

    among: list[int]
    going_on: list[int]


class _TimeUp(BaseModel):
    trials: int


class Decisions:
    """`copies` are the suggestions in the study's record, by search and number.

    One that is lost could be made again differently, if seeds have been added since.
    `has_time` tells whether a time budget allows one more setting.
    """

    def __init__(
        self,
        store: Store,
        search: SearchState,
        copies: Mapping[tuple[str, int], Suggestion],
        has_time: Callable[[SearchState], bool],
        read_only: bool,
    ) -> None:
        self.folder = store.search_folder(search.key)
        self.search, self.copies, self.has_time, self.read_only = (
            search,
            copies,
            has_time,
            read_only,
        )
        self._stored = set(self.folder.names())
        self._time_file = f"{search.minutes}-minutes.json"
        self._time_up = (
            read_model(self.folder, self._time_file, _TimeUp) if search.minutes else None
        )

    def suggestion(self, number: int, make: Callable[[], Suggestion | None]) -> Suggestion | None:
        if self._time_up is not None and number >= self._time_up.trials:
            return None
        found = self.copies.get((self.search.key, number))
        if found is not None and f"{number}.json" in self._stored:
            return found
        found = read_model(self.folder, f"{number}.json", Suggestion) or found
        is_default = number < len(self.search.defaults)
        if found is None and not (is_default or self.has_time(self.search)):
            self._time_up = self._kept(self._time_file, _TimeUp(trials=number))
            return None
        found = found or make()
        return None if found is None else self._kept(f"{number}.json", found)

    def promotion(self, rung: int, make: Callable[[], list[int]]) -> list[int]:
        """More trials make a new contest."""
        name = f"rung-{rung}-of-{len(self.search.trials)}.json"
        among = [trial.number for trial in self.search.trials if trial.state == "running"]
        found = read_model(self.folder, name, _Promotion)
        if found is None or found.among != among:
            found = self._kept(name, _Promotion(among=among, going_on=make()))
        return found.going_on

    def _kept(self, name: str, decision: Decision) -> Decision:
        if not self.read_only:
            self.folder.write(name, decision.model_dump_json())
        return decision
