"""Encoded pictures, wherever they are kept."""

import abc
import contextlib
import dataclasses
import functools
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from tada_jax.data import formats
from tada_jax.data.colours import Reading
from tada_jax.data.formats.base import Picture, Raster, Refusal
from tada_jax.data.sizes import Size
from tada_jax.errors import FileError, UserError


@dataclasses.dataclass(frozen=True, slots=True)
class Asset(abc.ABC):
    """One encoded image or mask."""

    place: str  # unique, and what messages call it

    @abc.abstractmethod
    def open(self) -> BinaryIO: ...

    def stamp(self) -> str:
        """Cheap to get, and changes whenever the content may have."""
        return ""

    def class_names(self) -> list[str] | None:
        """What each value of a mask stands for, if the mask has a key of its own."""
        return None

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    @contextlib.contextmanager
    def header(self) -> Iterator[Picture]:
        """The picture, not yet decoded. Whatever goes wrong in decoding it names this asset."""
        try:
            with self.open() as file, formats.opened(file) as picture:
                yield picture
        except Refusal as refusal:
            raise FileError(self.place, str(refusal)) from None
        except (UserError, MemoryError):
            raise
        except Exception as error:  # each codec has errors of its own
            if self.place.lower().endswith(tuple(f".{end}" for end in formats.VIDEOS)):
                raise FileError(self.place, "is a video. Save its frames as pictures.") from None
            reason = getattr(error, "strerror", None) or "it is damaged, or in an unknown format"
            raise FileError(self.place, f"cannot be read: {reason}.") from error

    def size(self) -> Size:
        """Upright, from the header alone."""
        return _geometry(self, self.stamp())[0]

    def is_deep(self) -> bool:
        """Whether it has more than 8 bits a value."""
        with self.header() as picture:
            return picture.is_deep

    def orientation(self) -> int:
        return _geometry(self, self.stamp())[1]

    def image(self, reading: Reading | None = None) -> np.ndarray:
        """Upright `[height, width, 3]` uint8 RGB."""
        with self.header() as picture:
            return (reading or Reading()).rgb(picture.raster())

    def mask(self) -> Raster:
        """Upright, and with alpha only if some pixel is not opaque."""
        with self.header() as picture:
            if picture.is_jpeg:
                raise Refusal(
                    "is a JPEG, whose compression changes label values. Export it again as PNG."
                )
            raster = picture.raster()
        if raster.alpha is not None and raster.alpha.min() == raster.alpha.max() > 0:
            return raster._replace(alpha=None)
        return raster


@dataclasses.dataclass(frozen=True, slots=True)
class File(Asset):
    """A file, whose `place` is its path. It keeps its first stamp: to look again, list it again."""

    _stamp: str = dataclasses.field(default="", init=False, compare=False, repr=False)

    def open(self) -> BinaryIO:
        return open(self.place, "rb")

    def stamp(self) -> str:
        if not self._stamp:
            status, names = os.stat(self.place), self.class_names()
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            object.__setattr__(self, "_stamp", f"{stamp} {names}" if names else stamp)
        return self._stamp

    def class_names(self) -> list[str] | None:
        """labelme's export of a single image numbers the classes anew, and lists them beside it."""
        if not self.place.endswith("/label.png"):
            return None
        key = Path(self.place).with_name("label_names.txt")
        return key.read_text("utf-8-sig", "replace").strip().splitlines() if key.exists() else None


@functools.lru_cache(256)
def _geometry(asset: Asset, _stamp: str) -> tuple[Size, int]:
    """Remembered, since drawing an image's labels asks more than once."""
    with asset.header() as picture:
        return picture.size, picture.orientation


def in_memory(pixels: np.ndarray) -> BinaryIO:
    """`pixels` as an open PNG file."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=0)
    file.seek(0)
    return file
