"""One decoder for each file format. It gives the size, the pixels and the masks alike."""

import contextlib
from collections.abc import Iterator
from typing import BinaryIO

from tada_jax.data.formats.base import Picture, Refusal
from tada_jax.data.formats.netpbm import Netpbm
from tada_jax.data.formats.pillow import Pillow
from tada_jax.data.formats.tiff import Tiff
from tada_jax.data.sizes import MAX_PIXELS

EXTENSIONS: tuple[str, ...] = ("png", "jpg", "jpeg", "jfif", "tif", "tiff", "webp", "bmp", "gif")
EXTENSIONS += ("ppm", "pgm", "pbm", "avif", "jp2", "heic", "heif")
VIDEOS = ("mp4", "m4v", "mov", "avi", "mkv", "webm", "mpg", "mpeg", "wmv", "mts")


@contextlib.contextmanager
def opened(file: BinaryIO) -> Iterator[Picture]:
    """The picture, not yet decoded. Its first bytes tell the format, whatever its name."""
    start = file.read(2)
    file.seek(0)
    netpbm = start[:1] == b"P" and start[1:].isdigit()
    kind = Tiff if start in (b"II", b"MM") else Netpbm if netpbm else Pillow
    with contextlib.closing(kind(file)) as picture:
        if picture.stored_size[0] * picture.stored_size[1] > MAX_PIXELS:
            raise Refusal.too_large()
        yield picture
