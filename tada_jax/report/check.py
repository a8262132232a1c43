"""What `check` shows of a task: counts, class shares, mismatches, shots and a contact sheet."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np
from PIL import Image

from tada_jax.data import parallel
from tada_jax.data.cache import count
from tada_jax.data.classes import Classes
from tada_jax.data.inventory import Inventory
from tada_jax.data.labels import Example
from tada_jax.data.task import Task
from tada_jax.errors import Problems
from tada_jax.report import pictures
from tada_jax.report.tables import table
from tada_jax.taxonomy import UNLABELLED

COLUMNS = 4


def read_everything(
    examples: Sequence[Example], classes: int, title: str, problems: Problems
) -> list[str]:
    """Decodes every file, and gives each class's share of the labelled pixels."""

    def read(example: Example) -> np.ndarray:
        example.image.image()
        return count(example.labels()[0], classes) if example.mask else np.zeros(classes, int)

    total = sum(parallel.each(read, examples, title, problems), np.zeros(classes, np.int64))
    return [f"{pixels / total.sum():.2%}" if total.any() else "-" for pixels in total]


def summary(task: Task, inventory: Inventory, problems: Problems) -> str:
    taxonomy = task.taxonomy
    sources, targets = taxonomy.matrix.shape
    source_shares = read_everything(inventory.source, sources, "source", problems)
    val_shares = read_everything(inventory.val, targets, "val", problems)
    shot_examples = list(dict.fromkeys(shot.example for shot in inventory.shots))
    read_everything([*inventory.target, *shot_examples], targets, "target", problems)
    shots = collections.Counter(shot.focus for shot in inventory.shots)

    counts = [
        (field.name, len(getattr(inventory, field.name))) for field in dataclasses.fields(inventory)
    ]
    source_rows = [
        (name, share, ", ".join(taxonomy.target[c] for c in candidates) or "(left out)")
        for name, share, candidates in zip(taxonomy.source, source_shares, taxonomy.candidates)
    ]
    target_rows = [
        (name, share, kind, shots[index] or "-")
        for index, (name, share, kind) in enumerate(
            zip(taxonomy.target, val_shares, taxonomy.kinds)
        )
    ]
    return "\n\n".join(
        [
            table([("set", "images"), *counts], "<>"),
            *[table([("source class", "pixels", "becomes"), *source_rows], "<><")] * bool(sources),
            table([("target class", "val pixels", "kind", "shots"), *target_rows], "<><>"),
        ]
    )


def contact_sheet(task: Task, inventory: Inventory, problems: Problems) -> Image.Image | None:
    """A few images of each set under their labels, and one shot of each class."""

    def spread(title: str, examples: list[Example]) -> list[tuple[str, Example, int | None]]:
        chosen = examples[:: max(1, len(examples) // COLUMNS)][:COLUMNS]
        return [(f"{title}: {example.name}", example, None) for example in chosen]

    def page(items: list[tuple[str, Example, int | None]], classes: Classes) -> list[Image.Image]:
        tiles = []
        for caption, example, focus in items:
            with problems.caught():
                labels = (
                    example.labels()[0] if example.mask else np.full((1, 1), UNLABELLED, np.uint8)
                )
                if focus is not None:
                    labels = np.where(labels == focus, labels, np.uint8(UNLABELLED))
                tiles.append(
                    (caption, pictures.overlay(example.image.image(), labels, classes.colours))
                )
        return [pictures.sheet(tiles, COLUMNS, classes.names, classes.colours)] if tiles else []

    firsts = {shot.focus: shot.example for shot in reversed(inventory.shots)}
    shots: list[tuple[str, Example, int | None]] = [
        (f"shot of {task.taxonomy.target[focus]}: {example.name}", example, focus)
        for focus, example in sorted(firsts.items())
    ]
    target = spread("target", inventory.target) + spread("val", inventory.val) + shots
    pages = page(spread("source", inventory.source), task.source.classes) + page(
        target, task.target.classes
    )
    return pictures.stack(pages) if pages else None
