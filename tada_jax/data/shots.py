"""Shots: target images in which one class is marked. No other target label reaches training."""

import dataclasses
import zlib

import numpy as np

from tada_jax.data import folders, yaml_file
from tada_jax.data.assets import File
from tada_jax.data.cache import Cache
from tada_jax.data.examples import Example
from tada_jax.data.labels import Binary, Decoder, Translated
from tada_jax.data.task import ALL, Task
from tada_jax.errors import FileError, Problems, UserError
from tada_jax.taxonomy import UNLABELLED


@dataclasses.dataclass(frozen=True)
class Shot:
    example: Example
    focus: int  # the class
    whole: bool = False  # a declared fully labelled image, whose other classes may be used too

    @property
    def declared(self) -> Example:
        """The example with only the labels that training may see."""
        assert self.example.decoder
        if self.whole:
            return self.example
        only = Translated(self.example.decoder, (UNLABELLED,) * self.focus + (self.focus,))
        return dataclasses.replace(self.example, decoder=only)


def gather(
    task: Task, pool: list[Example], cache: Cache, seed: int, problems: Problems
) -> list[Shot]:
    """The task's shots, from each of the places it names. `pool` is the target's training split."""
    plan, classes = task.shots, task.taxonomy.target
    known_problems = len(problems.found)
    shots: list[Shot] = []
    if plan.masks:
        with problems.caught("shots.masks"):
            shots += _from_masks(task, pool, problems)
    if plan.labels:
        with problems.caught("shots.labels"):
            files = folders.find(task.target.root, plan.labels)
            names = folders.Names(pool)
            encoding = dataclasses.replace(task.target.classes.encoding, partial=True)
            partial = [_attach(pool, names, *item, encoding) for item in files.items()]
            shots += _one_for_each_class(partial, cache, len(classes), whole=False)
    labelled: list[Example] = []
    if "labelled" in task.target.splits:
        with problems.caught():
            labelled += task.target.examples("labelled", labelled=True)
    whole: list[Shot] = []
    with problems.caught("shots"):
        labelled += _drawn_whole(task, seed) if plan.whole else []
        whole = _one_for_each_class(labelled, cache, len(classes), whole=True)
        if plan.listed:
            shots = _from_list(task, pool, shots + whole, cache)
        elif plan.per_class and task.taxonomy.inconsistent:
            shots += _drawn(task, cache, seed)
    images = {shot.example.image for shot in whole}
    shots = [shot for shot in shots if shot.example.image not in images] + whole

    served = {shot.focus for shot in shots}
    lacking = [f"'{classes[index]}'" for index in task.taxonomy.inconsistent if index not in served]
    if lacking and plan.whole:  # the luck of the draw, not a mistake
        print(f"No labelled image shows {', '.join(lacking)}.")
    elif lacking and len(problems.found) == known_problems:
        cause = "the source alone cannot teach" if task.taxonomy.source else "no source teaches"
        problems.add(
            f"no shots for {', '.join(lacking)}, which {cause}. "
            "Give some under `shots` in the task file."
        )
    return shots


def by_class(shots: list[Shot], classes: tuple[str, ...]) -> dict[str, list[str]]:
    """Image names by class: the form in which a list of shots is saved and given again."""
    names: dict[str, list[str]] = {}
    for shot in sorted(shots, key=lambda shot: shot.focus):
        names.setdefault(classes[shot.focus], []).append(shot.example.name)
    return names


def _attach(
    pool: list[Example], names: folders.Names, name: str, mask: File, decoder: Decoder
) -> Example:
    if (index := names.get(name)) is None:
        reason = f"must be named after an image of target.train, such as {pool[0].name}.png."
        raise FileError(mask.place, reason)
    return dataclasses.replace(pool[index], mask=mask, decoder=decoder)


def _from_masks(task: Task, pool: list[Example], problems: Problems) -> list[Shot]:
    assert task.shots.masks
    shots, names = [], folders.Names(pool)
    for path, mask in folders.find(task.shots.masks, "**/*").items():
        folder, _, name = path.partition("/")
        with problems.caught("shots.masks"):
            if not name:
                raise UserError(f"masks go in {task.shots.masks}/<class>/<image name>.png.")
            focus = yaml_file.index_of(folder, task.taxonomy.target, "class folder")
            shots.append(Shot(_attach(pool, names, name, mask, Binary(focus)), focus))
    return shots


def _one_for_each_class(
    examples: list[Example], cache: Cache, classes: int, whole: bool
) -> list[Shot]:
    present = np.argwhere(cache.counts(examples, classes))
    return [Shot(examples[index], int(focus), whole) for index, focus in present]


def _drawn(task: Task, cache: Cache, seed: int) -> list[Shot]:
    """Each class draws on its own, and more shots only add to the ones that fewer would give."""
    examples = task.target.examples("train", labelled=True)
    eligible = cache.counts(examples, len(task.taxonomy.target)) >= task.shots.min_pixels
    shots = []
    for focus in task.taxonomy.inconsistent:
        name = yaml_file.fold(task.taxonomy.target[focus])
        order = np.random.default_rng([seed, zlib.crc32(name.encode())]).permutation(len(examples))
        chosen = order[eligible[order, focus]][: task.shots.per_class]
        shots += [Shot(examples[index], focus) for index in chosen]
    return shots


def _drawn_whole(task: Task, seed: int) -> list[Example]:
    """More images only add to the ones that fewer would give."""
    examples, count = task.target.examples("train", labelled=True), task.shots.whole
    if len(examples) < count < ALL:
        raise UserError(f"cannot draw {count} images from the {len(examples)} of target.train.")
    order = np.random.default_rng(seed).permutation(len(examples))
    return [examples[index] for index in sorted(order[:count])]


def _from_list(task: Task, pool: list[Example], given: list[Shot], cache: Cache) -> list[Shot]:
    """The listed ones among the `given` shots, and the rest from the training split's labels."""
    assert task.shots.listed
    at_hand = {(shot.focus, shot.example.name): shot for shot in given}
    images = list({e.name: e for e in (*(shot.example for shot in given), *pool)}.values())
    names, wanted = folders.Names(images), []
    for title, listed in yaml_file.mapping(yaml_file.read(task.shots.listed)).items():
        focus = yaml_file.index_of(title, task.taxonomy.target)
        wanted += [(focus, images[names.of(name)].name) for name in yaml_file.texts(listed)]

    if not at_hand.keys() >= set(wanted):
        listed_names = {name for _, name in wanted}
        labelled = [e for e in task.target.examples("train", True) if e.name in listed_names]
        found = _one_for_each_class(labelled, cache, len(task.taxonomy.target), whole=False)
        at_hand = {(shot.focus, shot.example.name): shot for shot in found} | at_hand
    for focus, name in wanted:
        if (focus, name) not in at_hand:
            raise UserError(
                f"'{name}' is listed for '{task.taxonomy.target[focus]}', which it lacks."
            )
    return [at_hand[key] for key in wanted]
