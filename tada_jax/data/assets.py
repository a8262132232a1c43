"""Encoded pictures, wherever they are kept, and how to decode them."""

import abc
import contextlib
import dataclasses
import io
import os
import warnings
from collections.abc import Iterator
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from tada_jax.data.sizes import MAX_PIXELS, Size
from tada_jax.errors import FileError

EXTENSIONS = ("png", "jpg", "jpeg", "tif", "tiff", "webp", "bmp", "gif", "ppm", "pgm")

warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # MAX_PIXELS is lower


@dataclasses.dataclass(frozen=True, slots=True)
class Asset(abc.ABC):
    """One encoded image or mask."""

    place: str  # unique, and what messages call it

    @abc.abstractmethod
    def open(self) -> BinaryIO: ...

    def stamp(self) -> str:
        """Changes when the content does."""
        return ""

    def likeness(self) -> object:
        """Cheap to get, and equal for assets that are the same picture."""
        return self.place

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    @contextlib.contextmanager
    def header(self) -> Iterator[ImageFile.ImageFile]:
        """The picture, not yet decoded. Whatever goes wrong in decoding it names this asset."""
        too_large = f"is over the limit of {MAX_PIXELS // 10**6} megapixels. Cut it into tiles."
        try:
            with self.open() as file, Image.open(file) as picture:
                if picture.width * picture.height > MAX_PIXELS:
                    raise FileError(self.place, too_large)
                yield picture
        except Image.DecompressionBombError:
            raise FileError(self.place, too_large) from None
        except (OSError, SyntaxError) as error:
            reason = getattr(error, "strerror", None) or "it is damaged, or not a picture"
            raise FileError(self.place, f"cannot be read: {reason}.") from error

    def size(self) -> Size:
        """Upright, from the header alone."""
        with self.header() as picture:
            # A PNG's own `getexif` decodes every pixel to look for a trailing chunk.
            exif = Image.Image.getexif(picture)
            turned = exif.get(ExifTags.Base.Orientation, 1) > 4 and picture.format != "TIFF"
            return (picture.height, picture.width) if turned else picture.size

    def image(self) -> np.ndarray:
        """Upright `[height, width, 3]` uint8 RGB."""
        with self.header() as picture:
            if picture.mode in ("I", "F"):
                raise FileError(self.place, "has 32-bit pixels. Save it with 8 or 16 bits.")
            return self._decode(cv2.IMREAD_COLOR_RGB)

    def mask(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The stored values, upright, as `[height, width, channels]`, and the palette if any."""
        with self.header() as picture:
            if picture.format in ("JPEG", "MPO"):
                raise FileError(
                    self.place,
                    "is a JPEG, whose compression changes label values. Export it again as PNG.",
                )
            if picture.mode in ("RGB", "RGBA") and _is_16_bit(picture):  # Pillow drops the low byte
                return self._decode(cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH), None
            ImageOps.exif_transpose(picture, in_place=True)
            values = np.atleast_3d(
                np.asarray(picture.convert("L") if picture.mode == "1" else picture)
            )
            if picture.mode != "P":
                return values, None
            colours = np.array(picture.getpalette(), np.uint8).reshape(-1, 3)
            return values, np.pad(colours, ((0, 256 - len(colours)), (0, 0)))

    def _decode(self, flags: int) -> np.ndarray:
        pixels = cv2.imdecode(np.frombuffer(self.read(), np.uint8), flags)
        if pixels is None:
            raise OSError
        return pixels


def _is_16_bit(picture: ImageFile.ImageFile) -> bool:
    return any(";16" in str(tile.args) for tile in picture.tile)


@dataclasses.dataclass(frozen=True, slots=True)
class File(Asset):
    """A file, whose `place` is its path."""

    def open(self) -> BinaryIO:
        return open(self.place, "rb")

    def stamp(self) -> str:
        status = os.stat(self.place)
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"

    def likeness(self) -> object:
        return os.path.getsize(self.place)


def in_memory(pixels: np.ndarray) -> BinaryIO:
    """`pixels` as an open PNG file."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=0)
    file.seek(0)
    return file
