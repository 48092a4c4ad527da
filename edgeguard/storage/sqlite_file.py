"""What the state folder's SQLite files have in common: how one is made, read and set aside."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from edgeguard.errors import UserError


class SqliteFile(NamedTuple):
    name: str
    version: int
    schema: str

    def create(self, path: Path) -> None:
        """Under another name first, so that a file without tables always means damage."""
        draft = path.with_suffix(".new")
        draft.unlink(missing_ok=True)
        with closing(sqlite3.connect(draft)) as database:
            database.executescript(self.schema)
        remove_log(path)
        draft.rename(path)

    def check_version(self, database: sqlite3.Connection, path: Path) -> None:
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if version == 0:
            raise sqlite3.DatabaseError("it is empty")
        if version > self.version:
            raise UserError(
                f"{path} has format {version}, from a newer edgeguard; this one reads {self.version}"
            )

    def set_aside(self, state_dir: Path) -> Path:
        """Keeps the damaged file, in place of the one before."""
        aside = state_dir / f"{self.name}.damaged"
        for ending in ("-wal", ""):
            if (part := state_dir / f"{self.name}{ending}").exists():
                part.replace(f"{aside}{ending}")
        return aside

    @contextmanager
    def reading(self, state_dir: Path) -> Iterator[sqlite3.Connection]:
        """A file that was never made reads as an empty database."""
        path = state_dir / self.name
        try:
            exists = path.exists()
            # A clean stop removes the log. SQLite would make a new one, which a mere reader may not.
            is_at_rest = not os.access(state_dir, os.W_OK) and not Path(f"{path}-wal").exists()
            uri = f"{path.absolute().as_uri()}?mode=ro&immutable={is_at_rest:d}"
            with closing(sqlite3.connect(uri if exists else ":memory:", uri=True)) as database:
                if not exists:
                    database.executescript(self.schema)
                self.check_version(database, path)
                yield database
        except (sqlite3.Error, PermissionError) as error:
            raise UserError(f"{path} cannot be read: {error}") from None


def is_damage(error: Exception) -> bool:
    """sqlite3 raises its base class for a corrupt file, and subclasses for a full disk and the like."""
    return type(error) is sqlite3.DatabaseError


def remove_log(path: Path) -> None:
    """The write-ahead log of another database would damage the one that is now at `path`."""
    for ending in ("-wal", "-shm"):
        Path(f"{path}{ending}").unlink(missing_ok=True)
