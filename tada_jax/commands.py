"""What each command does."""

import contextlib
import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from tada_jax import config as configs
from tada_jax.data import shots
from tada_jax.data import task as tasks
from tada_jax.data.cache import Entry
from tada_jax.data.inventory import find_leaks, fingerprints
from tada_jax.data.labels import Example
from tada_jax.errors import Problems, UserError
from tada_jax.inference import evaluate as evaluation
from tada_jax.inference import masks
from tada_jax.inference.predictor import Predictor
from tada_jax.report import check as checking
from tada_jax.report import pictures, tables
from tada_jax.taxonomy import palette
from tada_jax.training import devices, loop, settle, setup
from tada_jax.workdir import Identity, Workdir

EVALUATION_KEYS = ("task", "data_root", "data.cache", "data.target_size", "data.score_size")


def train(config: ConfigDict, folder: str | Path) -> dict[str, Any] | None:
    """Trains or resumes, then scores the last step. Returns the results, if there are any."""
    devices.keep_compiled_programs()
    workdir, problems, is_first_host = Workdir(folder), Problems(), jax.process_index() == 0
    settle.validate(config, problems)
    problems.raise_any()
    task, inventory = setup.survey(config, problems)
    problems.raise_any()

    with workdir.lock() if is_first_host else contextlib.nullcontext():
        earlier = workdir.earlier_config() if is_first_host or workdir.has_checkpoint else None
        config = settle.settle(config, inventory, earlier)
        used = shots.by_class(inventory.shots, task.taxonomy.target)
        identity = Identity(config, task.taxonomy, used, fingerprints(task, inventory))
        if earlier:
            workdir.refuse_another_run(identity)
        val = _decoded(config, inventory.val)  # now, so that a bad label does not wait for the end
        if is_first_host:
            workdir.begin(identity)
        loop.fit(config, task, inventory, workdir)
        if not inventory.val:
            print("Evaluation is skipped: the task has no target.val with labels.")
            return None
        predictor = Predictor.load(workdir.path)
        return _score(predictor, task, *val, workdir) if is_first_host else None


def evaluate(folder: str | Path, overrides: Iterable[tuple[str, str]] = ()) -> dict[str, Any]:
    """Scores the newest checkpoint on the target's `val` split."""
    workdir, problems = Workdir(folder), Problems()
    stored, config = workdir.config(), configs.override(workdir.config(), overrides)
    before, now = configs.flatten(stored), configs.flatten(config)
    changed = {key for key in now if now[key] != before[key]}
    if idle := changed - set(EVALUATION_KEYS):
        raise UserError(f"evaluate cannot change {min(idle)}, only {', '.join(EVALUATION_KEYS)}.")
    settle.validate(config, problems)
    problems.raise_any()
    task = tasks.load(config.task, config.data_root)
    if task.taxonomy.target != workdir.taxonomy().target:
        raise UserError(
            f"the target classes of {config.task} are not those that {workdir.path} learned."
        )
    examples = task.target.examples("val", labelled=True)
    with contextlib.suppress(UserError):  # this machine need not have the training images
        find_leaks(examples, task.target.examples("train", labelled=False), problems)
    problems.raise_any()
    val = _decoded(config, examples)
    predictor = dataclasses.replace(Predictor.load(folder), input_size=config.data.target_size)
    # Scores of another task or size must not replace the run's own.
    return _score(
        predictor, task, *val, workdir if changed <= {"data_root", "data.cache"} else None
    )


def predict(folder: str | Path, images: str | Path, out: str | Path) -> None:
    """Writes a palette PNG of class indices for an image, or for every image under a folder."""
    jobs = masks.plan(Path(images), Path(out))
    masks.write_masks(Predictor.load(folder), jobs)


def check(config: ConfigDict, sheet: str | Path) -> None:
    """Reads every file of the task, prints what it found, and raises all its problems at once."""
    problems = Problems()
    settle.validate(config, problems)
    task, inventory = setup.survey(config, problems)
    print(checking.summary(task, inventory, problems))
    if picture := checking.contact_sheet(task, inventory, problems):
        picture.save(sheet, "PNG")
        print(f"\nLook at {sheet}: the colours should lie on the right things.")
    problems.raise_any()
    print("No problems found.")


def _decoded(config: ConfigDict, examples: list[Example]) -> tuple[list[Entry], list[Entry]]:
    cache = setup.open_cache(config)
    images = cache.images(examples, config.data.target_size)
    labels = cache.labels(examples, config.data.score_size or None)
    cache.build(images + labels)
    return images, labels


def _score(
    predictor: Predictor,
    task: tasks.Task,
    images: list[Entry],
    labels: list[Entry],
    workdir: Workdir | None,
) -> dict[str, Any]:
    taxonomy = predictor.taxonomy
    matrix = evaluation.confusion_matrix(predictor, images, labels)
    results = {"step": predictor.step} | evaluation.scores(matrix, taxonomy, task.means)
    print(f"Step {predictor.step}, {len(images)} images\n{tables.score_table(results, taxonomy)}")
    if workdir:
        workdir.write("results.json", results)
        tiles, colours = [], palette(taxonomy.colours)
        for entry, truth in list(zip(images, labels))[:: max(1, len(images) // 4)][:4]:
            image = np.array(entry.load())
            tiles.append((entry.example.name, pictures.thumbnail(image)))
            tiles.append(("truth", colours[pictures.thumbnail(truth.load())]))
            tiles.append(("prediction", colours[pictures.thumbnail(predictor(image))]))
        pictures.sheet(tiles, 3, taxonomy.target, taxonomy.colours).save(
            workdir.path / "examples.png"
        )
        print(f"Wrote results.json and examples.png in {workdir.path}")
    return results
