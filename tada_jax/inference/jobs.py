"""Which images to predict, and where each one's outputs go."""

import glob
import os
from pathlib import Path

from PIL import Image

from tada_jax.data.assets import EXTENSIONS, File
from tada_jax.data.yaml_file import fold
from tada_jax.errors import UserError

SOFTWARE = "tada-jax"  # marks the files that we may overwrite, and that are not inputs

Job = tuple[File, list[Path]]  # an input and its outputs


def plan(images: Path, out: Path, suffixes: list[str]) -> list[Job]:
    """Each input with its outputs, which keep its name and subfolder."""
    files, owners = _find(images), dict[str, File]()
    jobs = [(file, [out / f"{name}{suffix}.png" for suffix in suffixes]) for name, file in files]
    for file, paths in jobs:
        for path in paths:
            if (other := owners.setdefault(fold(str(path)), file)) != file:
                raise UserError(
                    f"{other.place} and {file.place} would both be written to {path}. "
                    "Rename one, or give a pattern such as 'photos/**/*.jpg'."
                )
            if path.exists() and not _is_ours(path):
                raise UserError(f"{path} exists and is not a predicted mask. Choose another --out.")
    return jobs


def _find(images: Path) -> list[tuple[str, File]]:
    """The pictures, by their path below the folder that holds them all. Our own are left out."""
    root, pattern = images, "**/*"
    if not images.is_dir():
        root = next(folder for folder in images.parents if folder.is_dir())
        pattern = glob.escape(images.name) if images.exists() else str(images.relative_to(root))
    paths = [Path(name) for name in sorted(glob.glob(pattern, root_dir=root, recursive=True))]
    files = [
        (str(path.with_suffix("")), File(os.path.abspath(root / path)))
        for path in paths
        if images.is_file()
        or (path.suffix[1:].lower() in EXTENSIONS and "__MACOSX" not in path.parts)
        if not (root / path).is_dir() and not _is_ours(root / path)
    ]
    if not paths:
        raise UserError(f"there is no {images}, or it is empty.")
    if not files:
        raise UserError(f"{images} has no picture, other than predicted masks.")
    return files


def _is_ours(path: Path) -> bool:
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return picture.info.get("Software") == SOFTWARE
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
