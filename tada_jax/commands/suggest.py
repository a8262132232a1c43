"""`tada suggest`."""

import dataclasses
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
from tada_jax.task import annotation_files
from tada_jax.task.inventory import Inventory
from tada_jax.task.task_file import Task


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
        overrides: The `task`, the `data_root` and the `data.cache`, if the data has moved.
    """
    ONE_OR_MORE.check("count", count)
    ONE_OR_MORE.check("among", among)
    run, folder = Workdir(workdir), Path(out).expanduser().resolve()
    settings = run.settings_at(overrides or {}, "suggest")
    run.task(settings)  # refuses other classes
    task, inventory = setup.load_task(settings, problems := Problems())
    problems.raise_any()
    pool = shuffled(_unlabelled(task, inventory), settings.seed, lambda own: own.name)
    pool, homes = pool[: max(among, count)], {Path(e.image.place).parent for e in inventory.target}
    if folder in {home.resolve() for home in homes}:
        raise UserError(f"{out} holds training images. Choose another --out for the copies.")
    predictor = Predictor.load(workdir).keeping_features(settings)
    devices.announce()
    doubts = _doubts(predictor, pool, settings)
    chosen = doubt.choose(doubts, count)

    paths = [_paths(pool[index], Path(os.path.commonpath(homes)), folder) for index in chosen]
    outputs = Outputs(path for pair in paths for path in pair)
    for index, (picture, drawing) in zip(chosen, paths):
        image, pixels = pool[index].image, pool[index].pixels()
        outputs.write(
            picture, image.read() if isinstance(image, File) else as_png(Image.fromarray(pixels))
        )
        shapes = predictions.polygons(predictor(pixels), predictor.taxonomy, str(picture), drawing)
        outputs.write(drawing, shapes)

    most = doubt.shares(doubts).argmax(1)
    rows = [(pool[index].name, predictor.classes[most[index]]) for index in chosen]
    log.log(RESULT, tables.table([("image", "chiefly for"), *rows], "<<"))
    log.info(f"Correct them in {out} with labelme. {_next_step(task, folder)}")
    return [pool[index].name for index in chosen]


def _doubts(predictor: Predictor, pool: list[Example], settings: Settings) -> np.ndarray:
    """`[images, classes]` doubts, at the working size."""
    cache, rows = setup.open_cache(settings), []
    cache.build(entries := cache.images(pool, settings.data.target_size))
    for entry in parallel.progress(entries, "suggest", len(entries)):
        labels, confidence = predictor.with_confidence(np.array(entry.load()))
        rows.append(doubt.by_class(labels, confidence, len(predictor.classes)))
    return np.array(rows)


def _unlabelled(task: Task, inventory: Inventory) -> list[Example]:
    """As the task stands now, which may be later than the run. Copies of one image count once."""
    done, pattern = [*inventory.shot_examples, *inventory.labelled], task.shots.labels or ""
    if annotation_files.are_named_by(pattern):  # also those on which there was nothing to draw
        encoding = dataclasses.replace(task.target.classes.encoding, partial=True)
        drawn = annotation_files.pair(task.target.root, pattern, inventory.target, encoding)
        done += [inventory.target[i] for i, own in drawn.items() if not own.title]
    distinct = {inventory.contents[e.image.place].digest: e for e in reversed(inventory.target)}
    for example in done:
        distinct.pop(inventory.contents[example.image.place].digest, None)
    if not distinct:
        raise UserError("every image of target.train has a shot already. Add more images.")
    return list(distinct.values())


def _paths(example: Example, above: Path, folder: Path) -> tuple[Path, Path]:
    """Of the copy and of its labelme file. The copy keeps its name and its subfolder."""
    if isinstance(example.image, File):
        path = folder / Path(example.image.place).relative_to(above)
    else:
        path = folder / f"{example.name}.png"
    return path, path.with_suffix(".json")


def _next_step(task: Task, folder: Path) -> str:
    pattern = task.shots.labels or ""
    if "*" in pattern and pattern.lower().endswith(".json"):
        return f"Then move each JSON file to where '{pattern}' finds it, keeping any subfolder."
    return f"They become shots once the task's shots.labels matches them: {folder}/**/*.json"
