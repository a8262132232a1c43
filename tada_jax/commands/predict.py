"""`tada predict`."""

from pathlib import Path
from typing import Any, NamedTuple, Unpack

import jax
import numpy as np
from PIL import Image

from tada_jax.bounds import OneOf
from tada_jax.console import log
from tada_jax.data import parallel
from tada_jax.data.annotations import coco
from tada_jax.errors import Problems, UserError
from tada_jax.inference.jobs import Job, list_jobs
from tada_jax.inference.predictor import Options, Predictor
from tada_jax.outputs import Outputs, as_png
from tada_jax.report import formats, pictures, predictions
from tada_jax.run import devices
from tada_jax.run.workdir import Workdir

OVERLAY, CONFIDENCE = ".overlay.png", ".confidence.png"


class _Pending(NamedTuple):
    """An image on its way to being written."""

    job: Job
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
    format: str = "png",
    table: bool = False,
    **options: Unpack[Options],
) -> None:
    """Writes a mask for an image, a folder tree or a glob. Unreadable images are raised at the end.

    Args:
        overlay: Also write `<name>.overlay.png`, the tinted image above a legend.
        confidence: Also write `<name>.confidence.png`, the class's probability times 255.
        ids: Masks hold the target's own ids or colours, not class indices.
        format: "png", "labelme" for `<name>.json`, or "coco" for one `annotations.coco.json`.
        table: Also write `areas.csv`, with each image's class areas and confidence.
    """
    OneOf(predictions.FORMATS).check("format", format)
    if ids and format != "png":
        raise UserError(f"--ids is for masks. {format} files hold the classes' names.")
    folder, main = Path(out).expanduser().resolve(), predictions.FORMATS[format]
    endings = [*[main] * bool(main), *[OVERLAY] * overlay, *[CONFIDENCE] * confidence]
    jobs = list_jobs(Path(images).expanduser(), folder, endings)
    written = {path for job in jobs for path in job.paths.values()}
    coco_file, table_file = folder / predictions.COCO_FILE, folder / predictions.TABLE_FILE
    outputs = Outputs([*sorted(written), *[coco_file] * (format == "coco"), *[table_file] * table])
    predictor, problems = Predictor.load(workdir, **options), Problems()
    devices.announce()
    taxonomy, values = predictor.taxonomy, Workdir(workdir).values() if ids else None

    def read(job: Job) -> tuple[list[np.ndarray], _Pending]:
        image = job.file.image(predictor.reading)
        return predictor.inputs(image), _Pending(job, image.shape[:2], image if overlay else None)

    def write(pending: _Pending) -> tuple[Any, list[str]]:
        """Gives the image's part of the COCO file, and its row of the table."""
        job, (height, width), image, maps = pending
        labels, *sure = (np.asarray(canvas)[:height, :width] for canvas in maps)
        if path := job.paths.get(".png"):
            outputs.write(path, predictions.mask(labels, taxonomy, values))
        if path := job.paths.get(".json"):
            outputs.write(path, predictions.polygons(labels, taxonomy, job.file.place, path))
        if image is not None:
            tinted = pictures.with_legend(image, labels, taxonomy.target, taxonomy.colours)
            outputs.write(job.paths[OVERLAY], as_png(tinted))
        if confidence:
            grey = Image.fromarray((255 * sure[0] + 0.5).astype(np.uint8))
            outputs.write(job.paths[CONFIDENCE], as_png(grey))
        for ending in (OVERLAY, CONFIDENCE):  # an earlier one would not match the new mask
            if (path := folder / f"{job.stem}{ending}") not in written and format == "png":
                outputs.remove(path)
        things = coco.things(labels, taxonomy.background) if format == "coco" else []
        row = predictions.area_row(job.name, labels, sure[0], len(taxonomy.target)) if table else []
        return (job.name, labels.shape, things), row

    # Reading, computing and writing overlap.
    computed = (
        pending._replace(maps=predictor.on_canvas(inputs, pending.shape, confidence or table))
        for inputs, pending in parallel.each(read, jobs, "predict", problems)
    )
    done = list(parallel.ahead(write, computed))
    if format == "coco":
        content = coco.write([part for part, _ in done], taxonomy.target)
        outputs.write(coco_file, predictions.as_json(content))
    if table:
        rows = [predictions.area_header(taxonomy.target), *(row for _, row in done)]
        outputs.write(table_file, formats.as_csv(rows).encode(errors="replace"))
    log.info(f"Wrote {len(done)} masks in {out}")
    problems.raise_any()
