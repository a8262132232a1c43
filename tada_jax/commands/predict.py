"""`tada predict`."""

from pathlib import Path
from typing import Unpack

import jax
import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from tada_jax.data import parallel
from tada_jax.errors import Problems
from tada_jax.inference.jobs import SOFTWARE, Job, plan
from tada_jax.inference.predictor import Options, Predictor
from tada_jax.report import pictures
from tada_jax.taxonomy import palette
from tada_jax.training import devices
from tada_jax.workdir import Workdir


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
    jobs = plan(Path(images).expanduser(), Path(out).expanduser().resolve(), suffixes)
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
            part = path.with_name(f".{path.name}.part")
            picture.save(part, "PNG", compress_level=1, pnginfo=mark)
            part.replace(path)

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
