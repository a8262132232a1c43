"""Writing files: whole or not at all, and never over what is someone else's.

A folder's `.tada-jax` lists the digest of each file that a command wrote there. A file that is not
in the list is the user's own, or has been edited since.
"""

import contextlib
import hashlib
import io
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from tada_jax.errors import UserError, some

LIST = ".tada-jax"
SOFTWARE = "tada-jax"  # marks our pictures, so that they are never taken for photos


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block is over. A failure leaves nothing."""
    part = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with part.open("wb") as file:
            yield file
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


class Outputs:
    """Making one checks `paths`, so that a refusal comes before any work."""

    def __init__(self, paths: Iterable[Path], option: str = "--out") -> None:
        self._option, self._lists = option, dict[Path, set[str]]()
        self._refuse_others(paths)

    def write(self, path: Path, content: bytes) -> None:
        self._refuse_others([path])  # the work may have taken long
        path.parent.mkdir(parents=True, exist_ok=True)
        with (path.parent / LIST).open("a") as file:  # first, in case we are killed
            file.write(f"\n{_digest(content)}")
        with atomic(path) as part:
            part.write(content)

    def remove(self, path: Path) -> None:
        """Only if it is ours."""
        if self._is_ours(path):
            path.unlink()

    def _refuse_others(self, paths: Iterable[Path]) -> None:
        if taken := [path for path in paths if path.exists() and not self._is_ours(path)]:
            raise UserError(
                f"{some(taken)} would be overwritten, but is not as tada-jax left it: it is your "
                f"own, or was edited. Choose another {self._option}, or delete it."
            )

    def _is_ours(self, path: Path) -> bool:
        if not (path.is_file() and (listing := path.parent / LIST).exists()):
            return False
        if listing not in self._lists:
            self._lists[listing] = set(listing.read_text(errors="replace").split())
        return _digest(path.read_bytes()) in self._lists[listing]


def as_png(picture: Image.Image) -> bytes:
    mark, file = PngInfo(), io.BytesIO()
    mark.add_text("Software", SOFTWARE)
    picture.save(file, "PNG", compress_level=1, pnginfo=mark)
    return file.getvalue()


def is_our_picture(path: str | Path) -> bool:
    """Whether it is a mask or a sheet that we drew, even if it has been edited since."""
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return picture.info.get("Software") == SOFTWARE
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
