"""The files of a task, listed and checked as far as that is cheap."""

import dataclasses
import hashlib
import zlib

from tada_jax.data import shots
from tada_jax.data.cache import Cache
from tada_jax.data.labels import Example
from tada_jax.data.task import Task
from tada_jax.errors import Problems, some


@dataclasses.dataclass
class Inventory:
    source: list[Example]
    target: list[Example]  # without labels, whatever is on disk
    val: list[Example]  # empty if there is nothing to evaluate on
    shots: list[shots.Shot]

    @property
    def labelled(self) -> list[Example]:
        """The fully labelled target images."""
        return list(dict.fromkeys(shot.example for shot in self.shots if shot.whole))


def take(task: Task, cache: Cache, seed: int, problems: Problems) -> Inventory:
    """Lists what it can. What is wrong goes to `problems`."""
    found = Inventory([], [], [], [])
    if "train" in task.source.splits:
        with problems.caught():
            found.source = task.source.examples("train", labelled=True)
    if "train" in task.target.splits:
        with problems.caught():
            found.target = task.target.examples("train", labelled=False)
    if task.target.has_labels("val"):
        with problems.caught():
            found.val = task.target.examples("val", labelled=True)
    if found.target:
        found.shots = shots.gather(task, found.target, cache, seed, problems)

    training = [*found.source, *found.target, *(shot.example for shot in found.shots)]
    find_leaks(found.val, training, problems)
    return found


def find_leaks(val: list[Example], training: list[Example], problems: Problems) -> None:
    if leaked := _also_in(val, training):
        problems.add(
            f"{len(leaked)} evaluation image(s) are also training images, which would flatter the "
            f"score: {some(leaked)}. Keep each in one split only."
        )


def fingerprints(task: Task, inventory: Inventory) -> dict[str, str]:
    """Digests that tell other training data from the same data in another place."""
    parts = {
        "label values": [sorted(d.classes.encoding.values) for d in (task.source, task.target)],
        "source files": files(inventory.source),
        "target files": files(inventory.target),
        "shots' masks": checksums([shot.example for shot in inventory.shots]),
        "incomplete classes": sorted(task.shots.incomplete),
    }
    return {name: digest(part) for name, part in parts.items()}


def files(examples: list[Example]) -> object:
    return [(e.name, e.image.likeness(), e.mask and e.mask.likeness()) for e in examples]


def checksums(examples: list[Example]) -> list[int]:
    masks = dict.fromkeys(example.mask for example in examples)
    return [zlib.crc32(mask.read()) for mask in masks if mask]


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _also_in(examples: list[Example], others: list[Example]) -> list[str]:
    """The `examples` whose image is, byte for byte, one of the `others`'."""
    ours = {example.image: example.image.likeness() for example in examples}
    theirs = {example.image: example.image.likeness() for example in others if ours}
    alike = set(ours.values()) & set(theirs.values())
    digests = {
        image: hashlib.sha256(image.read()).digest()
        for image, likeness in (ours | theirs).items()
        if likeness in alike
    }
    taken = {digests[image]: image for image in theirs if image in digests}
    twins = [(image, taken[digests[image]]) for image in ours if digests.get(image) in taken]
    return [a.place if a == b else f"{a.place} (as {b.place})" for a, b in twins]
