"""Writing a mask for every image of a folder."""

from pathlib import Path

import jax
import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from tada_jax.data import folders, parallel, sizes
from tada_jax.data.assets import File
from tada_jax.errors import Problems, UserError
from tada_jax.inference.predictor import Predictor
from tada_jax.taxonomy import palette

SOFTWARE = "tada-jax"  # marks the files that we may overwrite


def plan(images: Path, out: Path) -> list[tuple[File, Path]]:
    """Each input with its mask's path, which has the same name and subfolder."""
    images, out = images.expanduser().resolve(), out.expanduser().resolve()
    if images.is_file():
        folder, files = images.parent, {images.stem: File(str(images))}
    else:
        folder, files = images, folders.find(images, "**/*")
    if out != folder and out.is_relative_to(folder):  # masks of an earlier call are not inputs
        files = {
            name: file for name, file in files.items() if not Path(file.place).is_relative_to(out)
        }
    jobs = [(file, out / f"{name}.png") for name, file in files.items()]
    for _, mask in jobs:
        if mask.exists() and not _is_ours(mask):
            raise UserError(f"{mask} exists and is not a predicted mask. Choose another --out.")
    if any(mask == Path(file.place) for file, mask in jobs):
        raise UserError("a mask would overwrite its own image. Choose another --out.")
    return jobs


def write_masks(predictor: Predictor, jobs: list[tuple[File, Path]]) -> None:
    """Reads, computes and writes at the same time. Unreadable images are raised at the end."""
    colours, problems = palette(predictor.taxonomy.colours).tobytes(), Problems()
    mark = PngInfo()
    mark.add_text("Software", SOFTWARE)

    def read(job: tuple[File, Path]) -> tuple[np.ndarray, tuple[int, ...], Path]:
        image = job[0].image()
        return sizes.network_input(image, predictor.input_size), image.shape[:2], job[1]

    def write(job: tuple[jax.Array, tuple[int, ...], Path]) -> None:
        labels, (height, width), path = job
        mask = Image.fromarray(np.asarray(labels)[:height, :width])
        mask.putpalette(colours)
        path.parent.mkdir(parents=True, exist_ok=True)
        mask.save(path, compress_level=1, pnginfo=mark)

    loaded = parallel.each(read, jobs, "predict", problems)
    computed = ((predictor.on_canvas(image, shape), shape, path) for image, shape, path in loaded)
    print(f"Wrote {sum(1 for _ in parallel.ahead(write, computed))} masks")
    problems.raise_any()


def _is_ours(path: Path) -> bool:
    try:
        with Image.open(path) as picture:
            return picture.info.get("Software") == SOFTWARE
    except OSError:
        return False
