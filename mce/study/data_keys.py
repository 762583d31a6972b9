"""The fingerprint under which a store keeps a user's data."""

import dataclasses

import pyarrow as pa

from mce.study.data import StoredData
from mce.study.store import Store
from mce.tasks.source import Source


class DataKeys:
    """Without a store, each source keeps its own fingerprint."""

    def __init__(self, store: Store | None = None) -> None:
        self.store = store
        self._verified: dict[str, str] = {}

    def as_stored(self, source: Source) -> Source:
        if source.overview is None or self.store is None or not self.store.exists():
            return source
        ready = self.store.data(source.fingerprint).ready()
        if ready is None:
            return self._as_released(source, self.store)
        # A fingerprint lists the splits' rows end to end, so it misses a boundary that moves.
        sizes = [sum(counts) for counts in zip(*source.overview.classes.values(), strict=True)]
        if sizes == [sum(ready.files[split]) for split in source.splits]:
            return source
        return dataclasses.replace(source, fingerprint=f"{source.fingerprint} {sizes}")

    def save(self) -> None:
        """Note in the store what was compared, which is slow."""
        while self._verified and self.store:
            (self.store.root / "same-data").write(*self._verified.popitem())

    def _as_released(self, source: Source, store: Store) -> Source:
        """Format 1 knew images by a sample. Its runs stand if every stored example is as now."""
        if source.released_fingerprint is None or not (store.root / "data").names():
            return source
        released = source.released_fingerprint()
        if (store.root / "same-data").read(source.fingerprint) != released.encode():
            if released == source.fingerprint or not _holds(store.data(released), source):
                return source
            self._verified[source.fingerprint] = released
        return dataclasses.replace(source, fingerprint=released)


def _holds(data: StoredData, source: Source) -> bool:
    ready = data.ready()
    if ready is None:
        return False
    for split, stored in data.tables(ready.files).items():
        start = 0
        for part in source.splits[split]():
            assert isinstance(part, pa.Table)
            rows = pa.array(range(start, min(start + len(part), len(stored)))).to_numpy()
            if len(rows) < len(part) or stored.take(rows).to_pydict() != part.to_pydict():
                return False
            start += len(part)
        if start != len(stored):
            return False
    return True
