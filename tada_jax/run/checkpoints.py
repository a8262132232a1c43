"""Saving and restoring the train state with Orbax.

A checkpoint is a folder named after its step. It appears by renaming, so a killed save leaves none.
It has two parts, so that prediction reads only the `student`, and each part has a checksum.
"""

import contextlib
import functools
import hashlib
import json
import logging
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tada_jax.console import log
from tada_jax.errors import UserError, some
from tada_jax.models.variables import Variables, merge

Parts = dict[str, Any]  # the `student`, and the rest of the `training` state

# Orbax logs the errors that it then raises.
logging.getLogger("absl").setLevel(logging.CRITICAL)


class Damaged(UserError):
    """A checkpoint that cannot be read, or that is not what was saved."""


class Checkpoints:
    """Every host must take part in a save. Any may read on its own."""

    def __init__(self, folder: Path, keep: int = 2) -> None:
        self.folder, self._keep = folder, keep
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    @property
    def steps(self) -> list[int]:
        return sorted(int(path.name) for path in self.folder.glob("*") if path.name.isdecimal())

    def save(self, parts: Parts) -> None:
        """Returns once the state is copied. The files are written in the background."""
        self.wait()
        # On a CPU `device_get` gives views of the very buffers that the next step overwrites.
        parts = jax.tree.map(np.array, jax.device_get(parts))
        path = self.folder / str(parts["training"]["step"])
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(parts["student"])):
            raise UserError(
                f"the weights stopped being finite by step {path.name}, and were not saved. "
                "Try lower rates in a new workdir."
            )
        checksums = {name: _checksum(part) for name, part in parts.items()}
        self._tidy()
        with self._explaining():
            self.folder.mkdir(parents=True, exist_ok=True)
            place = _plain_path(self.folder) / path.name
            response = _orbax().save_checkpointables_async(place, parts, custom_metadata=checksums)
        self._writing = self._writer.submit(self._finish, response)

    def wait(self, block: bool = True) -> None:
        """Raises what went wrong with the last save. Without `block`, only if that is over."""
        if self._writing and (block or self._writing.done()):
            self._writing.result()

    def is_whole(self, step: int) -> bool:
        if step not in self.steps:
            return False
        try:
            self._load(step, {"student": None, "training": None})
        except Damaged:
            return False
        return True

    def restore(self, like: Parts) -> Parts:
        """The newest whole state, on the host, so it does not matter which devices saved it."""
        step, parts = self._newest(lambda step: self._load(step, like))
        if jax.process_index() == 0:
            for damaged in (later for later in self.steps if later > step):
                copies = len(list(self.folder.glob(f"damaged-{damaged}-*")))
                (self.folder / str(damaged)).rename(self.folder / f"damaged-{damaged}-{copies}")
        return parts

    def network(self, step: int | None = None, teacher: bool = False) -> tuple[int, Variables]:
        """A step, by default the newest whole one, and its student's or teacher's variables."""

        def load(step: int) -> Variables:
            parts = self._load(step, {"student": None} | ({"training": None} if teacher else {}))
            averaged = parts["training"]["teacher"] if teacher else {}
            return parts["student"] | {"params": merge(parts["student"]["params"], averaged)}

        if step is None or not self.steps:
            return self._newest(load)
        if step not in self.steps:
            raise UserError(
                f"{self.folder} has no step {step}, only {some(self.steps, 20)}. "
                "Training keeps more with --config.keep_checkpoints=N."
            )
        return step, load(step)

    def _newest[Loaded](self, load: Callable[[int], Loaded]) -> tuple[int, Loaded]:
        if not self.steps:
            raise UserError(f"{self.folder} holds no checkpoint yet.")
        for step in reversed(self.steps):
            try:
                return step, load(step)
            except Damaged as error:
                log.warning(f"{error} It is kept, and the one before is tried.")
        raise UserError(f"{self.folder} has no whole checkpoint. Restore it, or use a new workdir.")

    def _load(self, step: int, like: dict[str, Any]) -> dict[str, Any]:
        path = self.folder / str(step)
        place, orbax = _plain_path(self.folder) / path.name, _orbax()
        try:
            with _on_this_host():
                parts: dict[str, Any] = {}
                for name, part in like.items():  # one by one, so that a failure stops all reading
                    parts |= orbax.load_checkpointables(place, {name: part})
            # Orbax's own reader would open every array again.
            saved = (
                json.loads((path / "_CHECKPOINT_METADATA").read_bytes())["custom_metadata"] or {}
            )
        except MemoryError:
            raise
        except Exception as error:  # Orbax and TensorStore raise many kinds
            raise Damaged(f"The checkpoint {path} is damaged ({type(error).__name__}).") from error
        if any(saved[name] != _checksum(parts[name]) for name in saved.keys() & parts.keys()):
            raise Damaged(f"The checkpoint {path} is damaged (its checksum differs).")
        return parts

    def _finish(self, response: Any) -> None:
        with self._explaining():
            response.result()
        self._tidy()

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore raises the second for a full disk
            self._tidy()
            raise UserError(
                f"cannot save a checkpoint in {self.folder}. Is the disk full? Earlier ones are "
                f"whole, and the same command resumes. ({str(error)[:200]})"
            ) from error

    def _tidy(self) -> None:
        """Deletes unfinished saves, and all but the newest checkpoints."""
        if jax.process_index() == 0:
            for path in self.folder.glob("*-tmp"):
                shutil.rmtree(path, ignore_errors=True)  # a failed save may still be writing
            for step in self.steps[: -self._keep]:
                shutil.rmtree((self.folder / str(step)).rename(self.folder / f"{step}.old-tmp"))


def _plain_path(folder: Path) -> Path:
    """Orbax takes a path for a glob and TensorStore for a URL, so an odd one goes by a link."""
    if re.fullmatch(r"[\w /\\:.,=+@~()-]*", str(folder)):
        return folder
    link = Path(_links().name, hashlib.sha256(os.fsencode(folder.absolute())).hexdigest()[:16])
    with contextlib.suppress(FileExistsError):
        link.symlink_to(folder.absolute(), target_is_directory=True)
    return link


_links = functools.cache(tempfile.TemporaryDirectory)  # one for as long as the process lives


def _orbax() -> Any:
    from orbax.checkpoint import v1  # slow to import, and a new run's first step needs none of it

    return v1


def _on_this_host() -> contextlib.AbstractContextManager:
    """Otherwise Orbax waits for every host to make the same call."""
    host, orbax = jax.process_index(), _orbax()
    options = orbax.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    return orbax.Context(multiprocessing_options=options)


def _checksum(tree: Any) -> int:
    """A sum, because a tree that is loaded without a template has its leaves in another order."""
    return sum(zlib.crc32(np.ascontiguousarray(leaf).data) for leaf in jax.tree.leaves(tree))
