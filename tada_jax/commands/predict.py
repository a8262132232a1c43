"""`tada predict`."""

from pathlib import Path
from typing import NamedTuple, Unpack

import jax
import numpy as np
from PIL import Image

from tada_jax.console import log
from tada_jax.data import parallel
from tada_jax.errors import Problems
from tada_jax.inference.jobs import Job, list_jobs
from tada_jax.inference.predictor import Options, Predictor
from tada_jax.outputs import Outputs, as_png
from tada_jax.report import pictures
from tada_jax.run import devices
from tada_jax.run.workdir import Workdir
from tada_jax.taxonomy import palette


class _Pending(NamedTuple):
    """An image on its way to being written."""

    paths: list[Path]
    shape: tuple[int, ...]
    image: np.ndarray | None  # kept only for an overlay
    maps: tuple[jax.Array, ...] = ()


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
    jobs = list_jobs(Path(images).expanduser(), Path(out).expanduser().resolve(), suffixes)
    written = {path for _, paths in jobs for path in paths}
    outputs = Outputs(sorted(written))
    devices.announce()
    predictor, problems = Predictor.load(workdir, **options), Problems()
    colours, values = predictor.taxonomy.colours, Workdir(workdir).values() if ids else None

    def read(job: Job) -> tuple[list[np.ndarray], _Pending]:
        image = job[0].image(predictor.reading)
        return predictor.inputs(image), _Pending(
            job[1], image.shape[:2], image if overlay else None
        )

    def write(job: _Pending) -> None:
        labels, *sure = (np.asarray(canvas)[: job.shape[0], : job.shape[1]] for canvas in job.maps)
        drawn = [_own_values(labels, values) if values else _indexed(labels, palette(colours))]
        if job.image is not None:
            drawn.append(pictures.with_legend(job.image, labels, predictor.classes, colours))
        drawn += [Image.fromarray((255 * p + 0.5).astype(np.uint8)) for p in sure]
        for picture, path in zip(drawn, job.paths):
            outputs.write(path, as_png(picture))
        for kind in ("overlay", "confidence"):  # an earlier one would not match the new mask
            if (path := job.paths[0].with_suffix(f".{kind}.png")) not in written:
                outputs.remove(path)

    # Reading, computing and writing overlap.
    computed = (
        job._replace(maps=predictor.on_canvas(inputs, job.shape, confidence))
        for inputs, job in parallel.each(read, jobs, "predict", problems)
    )
    log.info(f"Wrote {sum(1 for _ in parallel.ahead(write, computed))} masks in {out}")
    problems.raise_any()


def _indexed(labels: np.ndarray, colours: np.ndarray) -> Image.Image:
    mask = Image.fromarray(labels)
    mask.putpalette(colours.tobytes())
    return mask


def _own_values(labels: np.ndarray, values: list[int] | list[list[int]]) -> Image.Image:
    table = np.array(values)
    return Image.fromarray(table.astype(np.uint8 if table.max() < 256 else np.uint16)[labels])
