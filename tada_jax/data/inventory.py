"""The files of a task: listed, told apart by content, and kept out of each other's splits."""

import dataclasses
import hashlib
import os
from collections.abc import Sequence

from tada_jax.data import shots
from tada_jax.data.assets import Asset
from tada_jax.data.cache import Cache
from tada_jax.data.contents import Content
from tada_jax.data.examples import Example
from tada_jax.data.labels import Encoding
from tada_jax.data.task import Task
from tada_jax.errors import Problems, some

Contents = dict[Asset, Content]  # without the files that cannot be read


@dataclasses.dataclass
class Inventory:
    source: list[Example]
    target: list[Example]  # without labels, whatever is on disk
    val: list[Example]  # empty if there is nothing to evaluate on
    shots: list[shots.Shot]
    contents: Contents

    @property
    def labelled(self) -> list[Example]:
        """The fully labelled target images."""
        return list(dict.fromkeys(shot.example for shot in self.shots if shot.whole))

    @property
    def shot_examples(self) -> list[Example]:
        return list(dict.fromkeys(shot.example for shot in self.shots))

    @property
    def training(self) -> list[Example]:
        return [*self.source, *self.target, *self.shot_examples]


def take(task: Task, cache: Cache, seed: int, problems: Problems) -> Inventory:
    """Lists what it can. What is wrong goes to `problems`."""
    found = Inventory([], [], [], [], {})
    if "train" in task.source.splits:
        with problems.caught():
            found.source = task.source.examples("train", labelled=True)
    if "train" in task.target.splits:
        with problems.caught():
            found.target = task.target.examples("train", labelled=False)
    if task.target.has_labels("val"):
        with problems.caught():
            found.val = task.target.examples("val", labelled=True)
    found.contents = read([*found.source, *found.target, *found.val], cache, problems)

    if ours := {asset for asset, content in found.contents.items() if content.is_ours}:
        found.target = [example for example in found.target if example.image not in ours]
        if not found.target:
            problems.add("target.train holds only pictures that tada-jax drew, and no photo.")
    if found.target:
        found.shots = shots.gather(task, found.target, cache, seed, problems)
    found.contents |= read(found.shot_examples, cache, problems)

    find_leaks(found.val, found.training, found.contents, problems)
    find_borrowed_masks(found.val, found.shot_examples, found.contents, problems)
    for examples in (found.source, found.val + found.shot_examples):
        compare_palettes(examples, found.contents, problems)
    return found


def read(examples: Sequence[Example], cache: Cache, problems: Problems) -> Contents:
    images = cache.contents((example.image for example in examples), False, problems)
    return images | cache.contents((e.mask for e in examples if e.mask), True, problems)


def find_leaks(
    scored: list[Example], training: list[Example], contents: Contents, problems: Problems
) -> None:
    """A blank image gives nothing away, and any set of tiles may hold some."""
    seen = ((contents.get(example.image), example.image) for example in training if scored)
    taken = {content.digest: image for content, image in seen if content and not content.is_blank}
    leaked = [
        image.place if twin == image else f"{image.place} (as {twin.place})"
        for image in (example.image for example in scored)
        if image in contents and (twin := taken.get(contents[image].digest))
    ]
    if leaked:
        problems.add(
            f"{len(leaked)} evaluation image(s) are also training images, which would flatter the "
            f"score: {some(leaked)}. Keep each in one split only."
        )


def find_borrowed_masks(
    scored: list[Example], shots: list[Example], contents: Contents, problems: Problems
) -> None:
    """Where both splits count from 0, the scored masks pair with the training images by name."""
    masks = [(e.name, e.mask) for e in scored if e.mask and e.mask in contents]
    files = {os.path.realpath(mask.place) for _, mask in masks}
    # Copies count too, unless equal masks are nothing unusual in this set.
    copies = {(name, contents[mask][:2]) for name, mask in masks if not contents[mask].is_blank}
    if len({content for _, content in copies}) < max(2, len(copies)):
        copies = set()
    borrowed = [
        example.mask.place
        for example in shots
        if example.mask and example.mask in contents
        if os.path.realpath(example.mask.place) in files
        or (example.name, contents[example.mask][:2]) in copies
    ]
    if borrowed:
        problems.add(
            f"{len(borrowed)} evaluation mask(s) would be trained on, which would flatter the "
            f"score: {some(borrowed)}. Shots take masks of the training images."
        )


def compare_palettes(examples: list[Example], contents: Contents, problems: Problems) -> None:
    """Masks that share colours, but not under the same ids, were numbered anew each."""
    first: dict[str, tuple[dict[str, str], str]] = {}  # by id: a palette with it, and its file
    for example in examples:
        by_id = isinstance(example.decoder, Encoding) and not example.decoder.by_colour
        if not (by_id and example.mask and (content := contents.get(example.mask))):
            continue
        for index, colour in content.palette.items():
            other, place = first.setdefault(index, (content.palette, example.mask.place))
            if other[index] != colour and set(other.values()) & set(content.palette.values()):
                return problems.add(
                    f"the masks' palettes disagree: id {index} is {other[index]} in {place} and "
                    f"{colour} in {example.mask.place}. Give the classes as colours, or if the "
                    "ids are right, save the masks as plain greyscale."
                )


def fingerprints(task: Task, inventory: Inventory) -> dict[str, str]:
    """Digests that tell other training data from the same data in another place or format."""
    domains, contents = (task.source, task.target), inventory.contents
    parts = {
        "label values": [sorted(domain.classes.encoding.values) for domain in domains],
        "bands": [domain.reading.bands for domain in domains],
        "source images or labels": summary(inventory.source, contents),
        "target images": summary(inventory.target, contents),
        "shots' images or masks": summary(inventory.shot_examples, contents),
        "incomplete classes": sorted(task.shots.incomplete),
    }
    return {name: digest(part) for name, part in parts.items()}


def summary(examples: list[Example], contents: Contents) -> object:
    return [(e.name, contents[e.image][:2], e.mask and contents[e.mask][:2]) for e in examples]


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
