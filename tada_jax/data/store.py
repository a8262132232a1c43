"""Results that are slow to make, kept on disk up to a size."""

import contextlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Store:
    """A file is named by a digest of all that it was made from, so none is ever out of date.

    Past `most_bytes`, those that were used longest ago are dropped. A disk that is full or
    read-only only makes it slower.
    """

    def __init__(
        self,
        folder: Path,
        suffix: str,
        read: Callable[[Path], Any],
        write: Callable[[Path, Any], None],
        most_bytes: int,
    ) -> None:
        self._folder, self._suffix, self._most = folder, suffix, most_bytes
        self._read, self._write = read, write
        # The folder may hold a user's files too.
        self._ours = re.compile(rf"[0-9a-f]{{32}}{re.escape(suffix)}|\.[0-9a-f]{{32}}\.part")
        self._room = 0  # bytes that may be written before the folder is measured again

    def get[Value](self, digest: str, make: Callable[[], Value]) -> Value:
        """`read` must raise ValueError for a damaged file, which is then made again."""
        path = self._folder / f"{digest[:32]}{self._suffix}"
        with contextlib.suppress(OSError, ValueError):
            value = self._read(path)
            with contextlib.suppress(OSError):
                os.utime(path)
            return value
        value = make()
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._write(path, value)
            self._room -= path.stat().st_size
            if self._room < 0:
                self._make_room()
        return value

    def _make_room(self) -> None:
        entries = (entry for entry in os.scandir(self._folder) if self._ours.fullmatch(entry.name))
        files = [(entry.stat(), entry.path) for entry in entries]
        self._room = self._most - sum(stat.st_size for stat, _ in files)
        for stat, path in sorted(files, key=lambda file: file[0].st_mtime):
            if self._room >= self._most // 10:
                break
            Path(path).unlink(missing_ok=True)
            self._room += stat.st_size
