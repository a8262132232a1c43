"""The files of a task: listed, and told apart by their content."""

import dataclasses
import hashlib
from collections.abc import Sequence

from tada_jax.data.annotations.base import Annotation
from tada_jax.data.cache import Cache
from tada_jax.data.contents import Content, Contents, of_image
from tada_jax.data.examples import Example
from tada_jax.errors import Problems
from tada_jax.garbage import uncollected
from tada_jax.task import shots, slips
from tada_jax.task.task_file import Task


@dataclasses.dataclass
class Inventory:
    source: list[Example]
    target: list[Example]  # without labels, whatever is on disk
    val: list[Example]  # empty if there is nothing to evaluate on
    shots: list[shots.Shot]
    labelled: list[Example]  # the fully labelled target images
    contents: Contents

    @property
    def shot_examples(self) -> list[Example]:
        return list(dict.fromkeys(shot.example for shot in self.shots))

    @property
    def training(self) -> list[Example]:
        return [*self.source, *self.target, *self.shot_examples]


def list_files(task: Task, cache: Cache, seed: int, problems: Problems) -> Inventory:
    """Lists what it can. What is wrong goes to `problems`."""
    found = Inventory([], [], [], [], [], {})
    if "train" in task.source.splits:
        with problems.caught():
            found.source = task.source.examples("train", labelled=True)
    if "train" in task.target.splits:
        with problems.caught():
            found.target = task.target.examples("train", labelled=False)
    if task.target.has_labels("val"):
        with problems.caught():
            found.val = task.target.examples("val", labelled=True)
    found.contents = read_contents([*found.source, *found.target, *found.val], cache, problems)

    if ours := {place for place, content in found.contents.items() if content.is_ours}:
        found.target = [example for example in found.target if example.image.place not in ours]
        if not found.target:
            problems.add("target.train holds only pictures that tada-jax drew, and no photo.")
    if found.target:
        chooser = shots.Chooser(task.shots, task.target, task.taxonomy, found.target, cache, seed)
        found.shots, found.labelled = chooser.choose(problems)
    found.contents |= read_contents(found.shot_examples, cache, problems)

    slips.find_leaks(found.val, found.training, found.contents, problems)
    slips.find_borrowed_masks(found.val, found.shot_examples, found.contents, problems)
    for examples in (found.source, found.val + found.shot_examples):
        slips.compare_palettes(examples, found.contents, problems)
    return found


def read_contents(examples: Sequence[Example], cache: Cache, problems: Problems) -> Contents:
    annotations = (example.annotation for example in examples if example.annotation)
    images = cache.contents((example.image for example in examples), of_image, problems)
    return images | cache.contents(annotations, _of_annotation, problems)


def _of_annotation(annotation: Annotation) -> Content:
    return annotation.content()


@uncollected()
def fingerprints(task: Task, inventory: Inventory) -> dict[str, str]:
    """Digests that tell other training data from the same data in another place or format."""
    domains, contents = (task.source, task.target), inventory.contents
    parts: dict[str, object] = {
        "label values": [sorted(domain.classes.encoding.values) for domain in domains],
        "bands": [domain.reading.bands for domain in domains],
        "source images or labels": summary(inventory.source, contents),
        "target images": summary(inventory.target, contents),
        "shots' images or masks": summary(inventory.shot_examples, contents),
        "incomplete classes": sorted(task.shots.incomplete),
    }
    return {name: digest(part) for name, part in parts.items()}


def summary(examples: list[Example], contents: Contents) -> object:
    def labels(own: Annotation | None) -> object:
        return own and (*contents[own.place][:2], *own.meaning)

    return [(e.name, contents[e.image.place][:2], labels(e.annotation)) for e in examples]


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
