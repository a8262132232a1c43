"""Decode once: resized images and labels as memory-mapped files.

An entry is one `.npy` file. Its name is a hash of what it was made from and how, then a hash of
the state of those files, so a changed file or description misses. Entries appear by renaming, which
is why a killed run or two runs at once leave nothing half written.
"""

import contextlib
import dataclasses
import hashlib
import json
import math
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tada_jax import outputs
from tada_jax.console import log
from tada_jax.data import arrays, parallel, sizes
from tada_jax.data.annotations.base import Annotation
from tada_jax.data.assets import Asset
from tada_jax.data.contents import Content
from tada_jax.data.examples import Example
from tada_jax.data.sizes import Size
from tada_jax.errors import Problems, UserError
from tada_jax.garbage import uncollected

VERSION = 2  # raise it when decoding or resizing changes
PATIENCE = 20  # bad files to name before giving up; `check` names them all


def cache_home() -> Path:
    """Where decoded images and compiled programs are kept by default."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tada-jax")


@dataclasses.dataclass(frozen=True, slots=True)
class Entry:
    """An example's image, or its labels, fitted to `size`. Labels with no `size` keep their own."""

    example: Example
    is_image: bool
    size: Size | None
    path: str | None
    keep_marks: bool = False  # see `sizes.resize_marks`

    def make(self) -> np.ndarray:
        if self.is_image:
            assert self.size
            return sizes.network_input(self.example.pixels(), self.size)
        size = self.size and sizes.fit(self.example.image.size(), self.size)
        return self.example.labels(size, self.keep_marks)

    def load(self) -> np.ndarray:
        stored = _stored(self.path)
        return self.make() if stored is None else stored


class Cache:
    """Without a `folder`, every load decodes afresh."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self._prefix = folder, f"{folder}/" if folder else None

    @uncollected()
    def images(self, examples: Sequence[Example], size: Size) -> list[Entry]:
        forms = {reading: f"{size} {reading}" for reading in {e.reading for e in examples}}
        paths = (
            self._path(f"{forms[e.reading]} {e.image.place}", e.image.stamp()) for e in examples
        )
        return [Entry(example, True, size, path) for example, path in zip(examples, paths)]

    @uncollected()
    def labels(
        self, examples: Sequence[Example], size: Size | None, keep_marks: bool = False
    ) -> list[Entry]:
        form = str((size, keep_marks))
        return [
            Entry(e, False, size, self._path(*_label_key(e, form)), keep_marks) for e in examples
        ]

    def build(self, entries: Sequence[Entry]) -> None:
        """Makes the entries that are missing."""
        if not self.folder:
            return
        present = set(self._listing())
        by_name = {str(entry.path).rpartition("/")[2]: entry for entry in entries}
        missing = [entry for name, entry in by_name.items() if name not in present]
        if not missing:
            return
        self._sweep(present, by_name.keys() - present)
        needed, free = _bytes_needed(missing), shutil.disk_usage(self.folder).free
        if needed > free:
            raise self._unusable(f"it needs {needed / 1e9:.1f} GB and {free / 1e9:.1f} GB are free")
        log.info(f"Decoding {len(missing)} files into {self.folder}: {needed / 1e6:,.0f} MB")

        def store(entry: Entry) -> None:
            if entry.path and not os.path.exists(entry.path):  # another run may be ahead of us
                self._write(entry.path, entry.make())

        problems = Problems()
        for _ in parallel.each(store, missing, "decode", problems, PATIENCE):
            pass
        problems.raise_any()

    def counts(self, examples: Sequence[Example], classes: int) -> np.ndarray:
        """`[examples, classes]` pixel counts, at the masks' own size."""
        if not examples:
            return np.zeros((0, classes), np.int32)
        identities, stamps = zip(*(_label_key(example, "counts") for example in examples))
        path = self._path("\n".join(map(_digest, identities)), "\n".join(stamps))
        if (stored := _stored(path)) is not None:
            return stored
        problems = Problems()
        rows = parallel.each(
            lambda e: count(e.labels(), classes), examples, "count", problems, PATIENCE
        )
        counts = np.array(list(rows))
        problems.raise_any()
        if path:
            self._sweep(set(self._listing()), {os.path.basename(path)})
            self._write(path, counts)
        return counts

    def contents[Stored: (Asset, Annotation)](
        self, assets: Iterable[Stored], read: Callable[[Stored], Content], problems: Problems
    ) -> dict[str, Content]:
        """By place, of those that can be read. Each is decoded once, and again when it changes."""

        def entry(asset: Any) -> tuple[str, list]:
            return asset.place, [asset.stamp(), *read(asset)]

        found: dict[str, Content] = {}
        by_folder: dict[str, dict[str, Stored]] = {}
        for asset in assets:
            by_folder.setdefault(asset.place.rpartition("/")[0], {})[asset.place] = asset
        for folder, own in by_folder.items():
            name = _digest(f"{read.__name__} {folder}")
            file = self.folder / f"{name}.json" if self.folder else None
            known: dict[str, list] = {}  # by place: the stamp, then the content's fields
            with contextlib.suppress(OSError, ValueError), uncollected():
                known = json.loads(file.read_bytes()) if file else {}
            new = [p for p, asset in own.items() if known.get(p, [None])[0] != asset.stamp()]
            for place in new:
                known.pop(place, None)
            known |= dict(parallel.each(entry, [own[place] for place in new], "read", problems))
            with uncollected():
                found |= {place: Content(*known[place][1:]) for place in own if place in known}
            if file and new:
                with self._writing(), outputs.atomic(file) as part:
                    part.write(json.dumps(known).encode())
        return found

    def _path(self, identity: str, stamp: str) -> str | None:
        return self._prefix and f"{self._prefix}{_digest(identity)}-{_digest(stamp)}.npy"

    def _listing(self) -> list[str]:
        assert self.folder
        with self._writing():
            return os.listdir(self.folder)

    def _sweep(self, present: set[str], wanted: set[str]) -> None:
        """Deletes the outdated forms of `wanted`, and what killed runs left an hour ago."""
        assert self.folder
        identities = {name.split("-")[0] for name in wanted}
        for name in present:
            with contextlib.suppress(OSError):
                if name.endswith(".part"):
                    if (self.folder / name).stat().st_mtime < time.time() - 3600:
                        (self.folder / name).unlink()
                elif name.split("-")[0] in identities and name not in wanted:
                    (self.folder / name).unlink()

    def _write(self, path: str, array: np.ndarray) -> None:
        with self._writing():
            arrays.save(Path(path), array)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        assert self.folder
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            raise self._unusable(error.strerror) from error

    def _unusable(self, reason: str | None) -> UserError:
        return UserError(
            f"cannot use the cache {self.folder}: {reason}. Move it with "
            "--config.data.cache=FOLDER, or switch it off with --config.data.cache=off."
        )


def count(labels: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(labels.ravel(), minlength=classes)[:classes].astype(np.int32)


def _stored(path: str | None) -> np.ndarray | None:
    """The cache may be deleted at any time, and a power cut may leave an entry short."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        return arrays.load(path) if path else None
    return None


def _label_key(example: Example, form: str) -> tuple[str, str]:
    image, own = example.image, example.annotation
    assert own
    identity = f"{form} {image.place} {own.place} {own.key} {own.table}"
    return identity, f"{image.stamp()} {own.stamp()}"


def _digest(text: str) -> str:
    return hashlib.blake2b(
        f"{VERSION} {text}".encode(errors="surrogateescape"), digest_size=10
    ).hexdigest()


def _bytes_needed(entries: list[Entry]) -> int:
    return sum(
        math.prod(entry.size or entry.example.image.size()) * (3 if entry.is_image else 1)
        for entry in entries
    )
