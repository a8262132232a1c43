"""Which images to predict, and where each one's outputs go."""

import fnmatch
import glob
import os
from pathlib import Path
from typing import NamedTuple

from tada_jax.data import listing
from tada_jax.data.assets import File
from tada_jax.data.formats import EXTENSIONS
from tada_jax.errors import UserError
from tada_jax.names import fold
from tada_jax.outputs import is_our_picture


class Job(NamedTuple):
    file: File
    name: str  # its path below the folder that holds all the images
    paths: dict[str, Path]  # its outputs, by their endings

    @property
    def stem(self) -> str:
        return os.path.splitext(self.name)[0]


def list_jobs(images: Path, out: Path, endings: list[str]) -> list[Job]:
    """Each input with its outputs, which keep its name and subfolder."""
    jobs, owners = [Job(file, name, {}) for name, file in _find(images)], dict[str, File]()
    for job in jobs:
        for ending in endings:
            path = job.paths[ending] = out / f"{job.stem}{ending}"
            if (other := owners.setdefault(fold(str(path)), job.file)) != job.file:
                raise UserError(
                    f"{other.place} and {job.file.place} would both be written to {path}. "
                    "Rename one, or give a pattern such as 'photos/**/*.jpg'."
                )
    return jobs


def _find(images: Path) -> list[tuple[str, File]]:
    """The pictures, by their path below the folder that holds them all. Our own are left out."""
    images = Path(os.path.abspath(images))
    if images.is_file():
        root, paths = images.parent, [images]
    else:
        root = next(folder for folder in (images, *images.parents) if folder.is_dir())
        pattern = images.relative_to(root) if root != images else Path("**")
        pattern = pattern / "*" if pattern.name == "**" else pattern
        found = listing.entries(os.path.join(glob.escape(str(root)), pattern.parent))
        paths = sorted(Path(e.path) for e in found if fnmatch.fnmatch(e.name, pattern.name))
        if not paths:
            raise UserError(f"there is no {images}, or it is empty.")
        paths = [p for p in paths if p.suffix[1:].lower() in EXTENSIONS and not os.path.isdir(p)]
    if not (paths := [path for path in paths if not is_our_picture(path)]):
        raise UserError(
            f"{images} has no picture, other than predicted masks. Of a video, save the frames."
        )
    return [(path.relative_to(root).as_posix(), File(str(path))) for path in paths]
