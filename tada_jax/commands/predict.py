"""`tada predict`."""

import glob
import itertools
import os
from pathlib import Path
from typing import Unpack

import jax
import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from tada_jax.data import parallel
from tada_jax.data.assets import EXTENSIONS, File
from tada_jax.data.yaml_file import fold
from tada_jax.errors import Problems, UserError
from tada_jax.inference.predictor import Options, Predictor
from tada_jax.report import pictures
from tada_jax.taxonomy import palette
from tada_jax.training import devices
from tada_jax.workdir import Workdir

SOFTWARE = "tada-jax"  # marks the files that we may overwrite, and that are not inputs

Job = tuple[File, list[Path]]  # an input, and its mask, overlay and confidence map as asked for


def predict(
    workdir: str | Path,
    images: str | Path,
    out: str | Path,
    overlay: bool = False,
    confidence: bool = False,
    ids: bool = False,
    **options: Unpack[Options],
) -> None:
    """Writes a mask for an image, a folder tree or a glob. Unreadable images are raised at the end.

    Args:
        overlay: Also write `<name>.overlay.png`, the tinted image above a legend.
        confidence: Also write `<name>.confidence.png`, the class's probability times 255.
        ids: Masks hold the target's own ids or colours, not class indices.
    """
    suffixes = ["", *[".overlay"] * overlay, *[".confidence"] * confidence]
    jobs = _plan(Path(images).expanduser(), Path(out).expanduser().resolve(), suffixes)
    devices.announce()
    predictor, problems, mark = Predictor.load(workdir, **options), Problems(), PngInfo()
    taxonomy, values = predictor.taxonomy, Workdir(workdir).values() if ids else None
    mark.add_text("Software", SOFTWARE)

    def read(job: Job) -> tuple[list[np.ndarray], tuple[int, ...], np.ndarray | None, list[Path]]:
        image = job[0].image()
        return predictor.inputs(image), image.shape[:2], image if overlay else None, job[1]

    def write(
        job: tuple[tuple[jax.Array, ...], tuple[int, ...], np.ndarray | None, list[Path]],
    ) -> None:
        maps, (height, width), image, paths = job
        labels, *sure = (np.asarray(canvas)[:height, :width] for canvas in maps)
        outputs = [
            _own_values(labels, values) if values else _indexed(labels, palette(taxonomy.colours))
        ]
        if image is not None:
            outputs.append(pictures.with_legend(image, labels, taxonomy.target, taxonomy.colours))
        outputs += [Image.fromarray((255 * p + 0.5).astype(np.uint8)) for p in sure]
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        for picture, path in zip(outputs, paths):
            picture.save(path, compress_level=1, pnginfo=mark)

    computed = (
        (predictor.on_canvas(inputs, shape, confidence), shape, image, paths)
        for inputs, shape, image, paths in parallel.each(read, jobs, "predict", problems)
    )
    print(f"Wrote {sum(1 for _ in parallel.ahead(write, computed))} masks in {out}")
    problems.raise_any()


def _indexed(labels: np.ndarray, colours: np.ndarray) -> Image.Image:
    mask = Image.fromarray(labels)
    mask.putpalette(colours.tobytes())
    return mask


def _own_values(labels: np.ndarray, values: list[int] | list[list[int]]) -> Image.Image:
    table = np.array(values)
    return Image.fromarray(table.astype(np.uint8 if table.max() < 256 else np.uint16)[labels])


def _plan(images: Path, out: Path, suffixes: list[str]) -> list[Job]:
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
    root, pattern = (
        (images, "**/*") if images.is_dir() else (images.parent, glob.escape(images.name))
    )
    if not images.exists():
        root = Path(*itertools.takewhile(lambda part: not glob.has_magic(part), images.parts))
        pattern = str(images.relative_to(root))
    if root == images and not root.exists():
        raise UserError(f"there is no {images}.")
    paths = [Path(name) for name in sorted(glob.glob(pattern, root_dir=root, recursive=True))]
    files = [
        (str(path.with_suffix("")), File(os.path.abspath(root / path)))
        for path in paths
        if images.is_file()
        or (path.suffix[1:].lower() in EXTENSIONS and "__MACOSX" not in path.parts)
        if not (root / path).is_dir() and not _is_ours(root / path)
    ]
    if not files:
        raise UserError(f"{images} has no picture other than predicted masks.")
    return files


def _is_ours(path: Path) -> bool:
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return picture.info.get("Software") == SOFTWARE
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
