"""What `check` shows of a task: counts, class shares, mismatches, shots and a contact sheet."""

import collections
from collections.abc import Sequence

import numpy as np
from PIL import Image

from tada_jax.console import log
from tada_jax.data import parallel
from tada_jax.data.annotations.masks import Mask
from tada_jax.data.cache import count
from tada_jax.data.examples import Example, evenly
from tada_jax.errors import Problems, some
from tada_jax.report import pictures
from tada_jax.report.tables import table
from tada_jax.task.classes import Classes
from tada_jax.task.inventory import Inventory
from tada_jax.task.task_file import Task
from tada_jax.taxonomy import UNLABELLED

COLUMNS = 4
MOST_SHOTS = 600  # on the sheet


def read_everything(
    examples: Sequence[Example], classes: int, title: str, problems: Problems
) -> list[str]:
    """Decodes every file, and gives each class's share of the labelled pixels."""

    turned: list[str] = []

    def read(example: Example) -> np.ndarray:
        example.pixels()
        if isinstance(mask := example.annotation, Mask) and mask.may_be_misturned(example.image):
            turned.append(example.image.place)
        return count(example.labels(), classes) if example.annotation else np.zeros(classes, int)

    total = sum(parallel.each(read, examples, title, problems), np.zeros(classes, np.int64))
    if turned:
        log.info(
            f"note: EXIF turns or mirrors {some(sorted(turned))}, but not the mask. Masks are "
            "taken to be drawn on the upright image."
        )
    return [f"{pixels / total.sum():.2%}" if total.any() else "-" for pixels in total]


def summary(
    task: Task, inventory: Inventory, others: dict[str, list[Example]], problems: Problems
) -> str:
    taxonomy = task.taxonomy
    sources, targets = taxonomy.matrix.shape
    source_shares = read_everything(inventory.source, sources, "source", problems)
    val_shares = read_everything(inventory.val, targets, "val", problems)
    read_everything([*inventory.target, *inventory.shot_examples], targets, "target", problems)
    for name, examples in others.items():
        read_everything(examples, max(sources, targets), name, problems)
    shots = collections.Counter(shot.focus for shot in inventory.shots)

    sets = {name: getattr(inventory, name) for name in ("source", "target", "val", "shots")}
    counts = [(name, len(own)) for name, own in (sets | others).items()]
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


def contact_sheet(
    task: Task, inventory: Inventory, others: dict[str, list[Example]], problems: Problems
) -> Image.Image | None:
    """A few images of each set under their labels, and every shot."""

    def some_of(title: str, examples: list[Example]) -> list[tuple[str, Example]]:
        return [(f"{title}: {example.name}", example) for example in evenly(examples, COLUMNS)]

    def tile(item: tuple[str, Example], classes: Classes) -> pictures.Tile:
        caption, example = item
        labels = example.labels() if example.annotation else np.full((1, 1), UNLABELLED, np.uint8)
        return caption, pictures.overlay(example.pixels(), labels, classes.colours)

    def page(items: list[tuple[str, Example]], classes: Classes) -> list[Image.Image]:
        tiles = list(parallel.each(lambda item: tile(item, classes), items, "draw", problems))
        return [pictures.sheet(tiles, COLUMNS, classes.names, classes.colours)] if tiles else []

    shots = [
        (f"shot of {task.taxonomy.target[shot.focus]}: {shot.example.name}", shot.declared)
        for shot in sorted(inventory.shots, key=lambda shot: shot.focus)
        if not shot.whole
    ]
    shots += [(f"labelled: {example.name}", example) for example in inventory.labelled]
    if len(shots) > MOST_SHOTS:
        log.info(f"note: the sheet shows {MOST_SHOTS} of the {len(shots)} shots.")
    sets = {"target": inventory.target, "val": inventory.val, "test": others.get("test", [])}
    target = [item for named in sets.items() for item in some_of(*named)]
    pages = page(some_of("source", inventory.source), task.source.classes)
    pages += page(target + evenly(shots, MOST_SHOTS), task.target.classes)
    return pictures.stack(pages) if pages else None
