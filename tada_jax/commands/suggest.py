"""`tada suggest`."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from tada_jax.bounds import ONE_OR_MORE
from tada_jax.config import setup
from tada_jax.config.settings import Settings
from tada_jax.console import RESULT, log
from tada_jax.data import parallel
from tada_jax.data.assets import File
from tada_jax.data.examples import Example, shuffled
from tada_jax.errors import Problems, UserError
from tada_jax.inference import doubt
from tada_jax.inference.predictor import Predictor
from tada_jax.outputs import Outputs, as_png
from tada_jax.report import predictions, tables
from tada_jax.run import devices
from tada_jax.run.workdir import Workdir


def suggest(
    workdir: str | Path,
    out: str | Path,
    count: int = 5,
    among: int = 200,
    overrides: Mapping[str, object] | None = None,
) -> list[str]:
    """Copies the images that are most worth labelling, each with its prediction for labelme.

    Returns their names, the best first.

    Args:
        among: How many of the training images without a shot to look at.
        overrides: The `task` and the `data_root`, if the data has moved.
    """
    ONE_OR_MORE.check("count", count)
    ONE_OR_MORE.check("among", among)
    run, folder = Workdir(workdir), Path(out).expanduser().resolve()
    settings = run.settings_at(overrides or {}, "suggest")
    pool = _unlabelled(run, settings)[: max(among, count)]
    devices.announce()
    predictor = Predictor.load(workdir).keeping_features(settings)
    doubts = measure(predictor, pool, settings)
    chosen = doubt.choose(doubts, count)

    paths = [_paths(pool[index], folder) for index in chosen]
    outputs = Outputs(path for pair in paths for path in pair)
    for index, (picture, drawing) in zip(chosen, paths):
        image, pixels = pool[index].image, pool[index].pixels()
        outputs.write(
            picture, image.read() if isinstance(image, File) else as_png(Image.fromarray(pixels))
        )
        shapes = predictions.polygons(predictor(pixels), predictor.taxonomy, str(picture), drawing)
        outputs.write(drawing, shapes)

    most = (doubts / np.maximum(doubts.sum(0), 1e-9)).argmax(1)
    rows = [(pool[index].name, predictor.classes[most[index]]) for index in chosen]
    log.log(RESULT, tables.table([("image", "chiefly for"), *rows], "<<"))
    log.info(f"Correct them in {out} with labelme, and move each JSON file to your other shots")
    return [pool[index].name for index in chosen]


def measure(predictor: Predictor, pool: list[Example], settings: Settings) -> np.ndarray:
    """`[images, classes]` doubts, at the working size."""
    cache, rows = setup.open_cache(settings), []
    cache.build(entries := cache.images(pool, settings.data.target_size))
    for entry in parallel.progress(entries, "suggest", len(entries)):
        labels, confidence = predictor.with_confidence(np.array(entry.load()))
        rows.append(doubt.by_class(labels, confidence, len(predictor.classes)))
    return np.array(rows)


def _unlabelled(run: Workdir, settings: Settings) -> list[Example]:
    """As the task stands now, so what has been drawn since the run is left out too."""
    run.task(settings)  # refuses other classes
    _, inventory = setup.load_task(settings, problems := Problems())
    problems.raise_any()
    done = {example.image for example in (*inventory.shot_examples, *inventory.labelled)}
    if not (pool := [example for example in inventory.target if example.image not in done]):
        raise UserError("every image of target.train has a shot already. Add more images.")
    return shuffled(pool, settings.seed, lambda example: example.name)


def _paths(example: Example, folder: Path) -> tuple[Path, Path]:
    """Of the copy and of its labelme file. The copy keeps the file's name."""
    path = folder / example.name
    if isinstance(example.image, File):
        path = path.with_name(os.path.basename(example.image.place))
    else:
        path = path.with_name(f"{path.name}.png")
    return path, path.with_suffix(".json")
