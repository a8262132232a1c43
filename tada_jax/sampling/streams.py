"""Turns a task's files into the streams that a method asks for."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tada_jax.data.cache import Cache, Entry
from tada_jax.data.examples import Example
from tada_jax.data.sizes import Size
from tada_jax.sampling.batches import Load, Stream
from tada_jax.task.inventory import Inventory
from tada_jax.task.task_file import Task

STREAMS = ("source", "target", "second_target", "shots", "labelled", "pseudo", "oracle")


@dataclasses.dataclass(frozen=True)
class Sampling:
    """How crops are drawn. The fields are settings of the same names."""

    source_size: Size
    target_size: Size
    flip: bool = False
    zoom: float = 1.0
    aim_shots: bool = False
    rare_classes: bool = False


def open_streams(
    names: Sequence[str],
    task: Task,
    inventory: Inventory,
    cache: Cache,
    sampling: Sampling,
    pseudo_labels: Sequence[Load] = (),
) -> dict[str, Stream]:
    """Decodes what the cache lacks, for these streams only.

    `pseudo_labels` are those of `inventory.target`, for the stream `pseudo`.
    """
    entries: list[Entry] = []

    def loaders(new: list[Entry]) -> list[Load]:
        entries.extend(new)
        return [entry.load for entry in new]

    def unlabelled(examples: list[Example], size: Size) -> Stream:
        return Stream(loaders(cache.images(examples, size)), flip=sampling.flip, zoom=sampling.zoom)

    def labelled(examples: list[Example], size: Size, classes: int) -> Stream:
        stream = dataclasses.replace(
            unlabelled(examples, size), labels=loaders(cache.labels(examples, size))
        )
        if not sampling.rare_classes:
            return stream
        return dataclasses.replace(
            stream, by_class=_members(cache.counts(examples, classes) > 0), aim=True
        )

    def shots() -> Stream:
        examples, size = [shot.declared for shot in inventory.shots], sampling.target_size
        focus = np.array([shot.focus for shot in inventory.shots])
        return dataclasses.replace(
            unlabelled(examples, size),
            labels=loaders(cache.labels(examples, size, keep_marks=True)),
            by_class=_members(focus[:, None] == np.arange(focus.max() + 1)),
            aim=sampling.aim_shots,
            complete=[shot.is_complete for shot in inventory.shots],
        )

    def pseudo() -> Stream:
        """Every target image: with its declared labels if it is fully labelled."""
        size, known = sampling.target_size, inventory.labelled
        images = {example.image for example in known}
        rest = [i for i, example in enumerate(inventory.target) if example.image not in images]
        return dataclasses.replace(
            unlabelled(known + [inventory.target[i] for i in rest], size),
            labels=loaders(cache.labels(known, size)) + [pseudo_labels[i] for i in rest],
        )

    source_classes, target_classes = task.taxonomy.matrix.shape
    openers = {
        "source": lambda: labelled(inventory.source, sampling.source_size, source_classes),
        "target": lambda: unlabelled(inventory.target, sampling.target_size),
        "second_target": lambda: unlabelled(inventory.target, sampling.target_size),
        "shots": shots,
        "labelled": lambda: labelled(inventory.labelled, sampling.target_size, target_classes),
        "pseudo": pseudo,
        "oracle": lambda: labelled(
            task.target.examples("train", labelled=True), sampling.target_size, target_classes
        ),
    }
    streams = {name: openers[name]() for name in names}
    cache.build(entries)
    return streams


def _members(holds: np.ndarray) -> list[tuple[int, Sequence[int]]]:
    return [
        (c, np.flatnonzero(column).tolist()) for c, column in enumerate(holds.T) if column.any()
    ]
