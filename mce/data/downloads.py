"""Files that a task fetches from their publisher."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mce.data.files import DataFile, cache_folder
from mce.errors import MissingDataError, first_line


@dataclass(frozen=True)
class Download:
    """A file with a known SHA-256. It enters the user's cache only once that has matched."""

    url: str
    checksum: str

    @property
    def path(self) -> Path:
        return cache_folder() / self.checksum[:16] / self.url.rpartition("/")[2]

    @property
    def cached(self) -> bool:
        return self.path.exists()

    def file(self, member: str = "") -> DataFile:
        return DataFile(self.path, member, self.checksum)

    def fetch(self, log: Callable[[str], None]) -> None:
        if self.cached:
            return
        import pooch

        log(f"downloading {self.url}")
        pooch.get_logger().setLevel("WARNING")
        try:
            pooch.retrieve(self.url, f"sha256:{self.checksum}", self.path.name, self.path.parent)
        except (OSError, ValueError) as error:
            raise MissingDataError(
                f"Could not download {self.url} ({first_line(error)}). "
                "Get it elsewhere, put it in a folder and pass that as --data."
            ) from error
