"""Encoded pictures, wherever they are kept, and how to decode them."""

import abc
import contextlib
import dataclasses
import io
import os
import warnings
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from tada_jax.data.sizes import MAX_PIXELS, Size
from tada_jax.errors import FileError

EXTENSIONS: tuple[str, ...] = ("png", "jpg", "jpeg", "jfif", "tif", "tiff", "webp", "bmp", "gif")
EXTENSIONS += ("ppm", "pgm", "avif", "jp2", "heic", "heif")  # unreadable ones must not go unnoticed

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
        except (OSError, SyntaxError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "it is damaged, or in an unknown format"
            raise FileError(self.place, f"cannot be read: {reason}.") from error

    def size(self) -> Size:
        """Upright, from the header alone. Pillow turns a TIFF by itself."""
        with self.header() as picture:
            exif = Image.Exif()
            exif.load(picture.info.get("exif", b""))
            turned = exif.get(ExifTags.Base.Orientation, 1) > 4
            return (picture.height, picture.width) if turned else picture.size

    def image(self) -> np.ndarray:
        """Upright `[height, width, 3]` uint8 RGB."""
        with self.header() as picture:
            if picture.mode in ("I", "F"):
                raise FileError(self.place, "has 32-bit pixels. Save it with 8 or 16 bits.")
            pixels = self._decode()
        if pixels.dtype == np.uint8:
            return pixels
        if 0 < pixels.max() < 2**12:
            raise FileError(
                self.place,
                "is a 16-bit file whose values fit in 12 bits, so it would read as nearly black. "
                "Scale all such images to the full range, or to 8 bits.",
            )
        return (pixels >> 8).astype(np.uint8)

    def mask(self) -> "Mask":
        with self.header() as picture:
            if picture.format in ("JPEG", "MPO"):
                raise FileError(
                    self.place,
                    "is a JPEG, whose compression changes label values. Export it again as PNG.",
                )
            # Pillow drops the low byte of 16-bit colour.
            deep = picture.mode in ("RGB", "RGBA") and _is_16_bit(picture)
            if picture.has_transparency_data or not deep:
                ImageOps.exif_transpose(picture, in_place=True)
            values = self._decode() if deep else np.atleast_3d(np.asarray(picture))
            if picture.mode == "1":
                values = np.where(values, np.uint8(255), np.uint8(0))
            palette = alpha = None
            if picture.mode == "P":
                colours = np.array(picture.getpalette(), np.uint8).reshape(-1, 3)
                palette = np.pad(colours, ((0, 256 - len(colours)), (0, 0)))
            if picture.has_transparency_data:
                alpha = np.asarray(picture.convert("RGBA").getchannel("A"))
            partly_clear = alpha is not None and alpha.any() and not alpha.all()
            return Mask(values, palette, alpha if partly_clear else None)

    def _decode(self) -> np.ndarray:
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
        pixels = cv2.imdecode(np.frombuffer(self.read(), np.uint8), flags)
        if pixels is None:
            raise OSError
        return pixels


class Mask(NamedTuple):
    """What a mask file stores, upright."""

    pixels: np.ndarray  # [height, width, channels]
    palette: np.ndarray | None  # [256, 3]
    alpha: np.ndarray | None  # [height, width], if some pixels are transparent and others are not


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


@dataclasses.dataclass(frozen=True, slots=True)
class _Encoded(Asset):
    content: bytes

    def open(self) -> BinaryIO:
        return io.BytesIO(self.content)


def from_pil(picture: Image.Image) -> np.ndarray:
    """What `Asset.image` would give for the picture's file."""
    picture = ImageOps.exif_transpose(picture)
    if not picture.mode.startswith(("I", "F")):
        return np.asarray(picture.convert("RGB"))
    picture.save(file := io.BytesIO(), "TIFF")  # Pillow would clip such deep pixels, not scale them
    return _Encoded("the image", file.getvalue()).image()


def in_memory(pixels: np.ndarray) -> BinaryIO:
    """`pixels` as an open PNG file."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=0)
    file.seek(0)
    return file
