"""Shots: target images in which one class is marked. No other target label reaches training."""

import dataclasses
import zlib
from pathlib import Path
from typing import Any, Self

import numpy as np

from tada_jax.console import log
from tada_jax.data.annotations.base import Annotation
from tada_jax.data.annotations.decoders import Binary
from tada_jax.data.annotations.masks import Mask
from tada_jax.data.cache import Cache
from tada_jax.data.examples import Example
from tada_jax.errors import FileError, Problems, UserError, some
from tada_jax.names import fold, index_of
from tada_jax.task import annotation_files, patterns, yaml_file
from tada_jax.task.description import Domain
from tada_jax.taxonomy import UNLABELLED, Taxonomy

ALL = 2**31  # as a number of shots: every image that shows the class


@dataclasses.dataclass(frozen=True)
class Shot:
    example: Example
    focus: int  # the class
    whole: bool = False  # a declared fully labelled image, whose other classes may be used too

    @property
    def annotation(self) -> Annotation:
        assert self.example.annotation
        return self.example.annotation

    @property
    def is_complete(self) -> bool:
        """Whether the unmarked pixels are known not to be its class."""
        return self.focus not in self.annotation.incomplete

    @property
    def declared(self) -> Example:
        """The example with only the labels that training may see."""
        only = (UNLABELLED,) * self.focus + (self.focus,)
        return self.example if self.whole else self.example.translated(only)


@dataclasses.dataclass(frozen=True)
class ShotSection:
    """The `shots` of a task file. docs/task-files.md explains each key."""

    masks: Path | None = None
    labels: str | None = None
    per_class: int = 0
    min_pixels: int = 1
    listed: Path | None = None
    incomplete: frozenset[int] = frozenset()
    whole: int = 0

    @classmethod
    def parse(cls, given: Any, target: Domain, place: str, problems: Problems) -> Self:
        def incomplete(names: Any) -> frozenset[int]:
            everything = isinstance(names, str) and fold(names) == "all"
            return frozenset(target.indices(list(target.classes.names) if everything else names))

        readers: dict[str, Any] = {
            "masks": lambda value: target.root / yaml_file.path(value),
            "labels": yaml_file.text,
            "per_class": _count,
            "whole": _count,
            "min_pixels": lambda value: max(1, yaml_file.whole_number(value)),
            "list": lambda value: target.root / yaml_file.path(value),
            "incomplete": incomplete,
        }
        fields = {}
        for key, value in yaml_file.section(given, readers, place, problems).items():
            with problems.caught(f"{place}.{key}"):
                fields["listed" if key == "list" else key] = readers[key](value)
        return cls(**fields)

    def overridden(self, shots: str, labelled: str, shot_list: str, problems: Problems) -> Self:
        """By the settings of these names, where they are not empty."""
        changes: dict[str, Any] = {}
        with problems.caught("data.shots"):
            changes |= {"per_class": _count(shots), "listed": None} if shots else {}
        with problems.caught("data.labelled"):
            changes |= {"whole": _count(labelled)} if labelled else {}
        changes |= {"listed": Path(shot_list).expanduser()} if shot_list else {}
        return dataclasses.replace(self, **changes)


@dataclasses.dataclass(frozen=True)
class Chooser:
    """Finds or draws the shots that a `section` asks for, among the `pool` of training images."""

    section: ShotSection
    target: Domain
    taxonomy: Taxonomy
    pool: list[Example]
    cache: Cache
    seed: int

    def choose(self, problems: Problems) -> tuple[list[Shot], list[Example]]:
        """The shots, and the fully labelled images, each of which is a shot of all its classes."""
        section, known_problems = self.section, len(problems.found)
        shots: list[Shot] = []
        labelled: list[Example] = []
        with problems.caught("shots.masks"):
            shots += self._from_masks(section.masks, problems) if section.masks else []
        with problems.caught("shots.labels"):
            shots += self._from_labels(section.labels) if section.labels else []
        if "labelled" in self.target.splits:
            with problems.caught():
                labelled += self.target.examples("labelled", labelled=True)
        whole: list[Shot] = []
        with problems.caught("shots"):
            labelled += self._drawn_whole() if section.whole else []
            whole = self._one_for_each_class(labelled, whole=True)
            if section.listed:
                shots = self._from_list(section.listed, shots + whole)
            elif section.per_class and self.taxonomy.inconsistent:
                shots += self._drawn()
        images = {example.image for example in labelled}
        shots = [shot for shot in shots if shot.example.image not in images] + whole
        shots = list(map(self._with_incomplete, shots))
        if len(problems.found) == known_problems:
            self._find_lacking(shots, problems)
        return shots, list(dict.fromkeys(labelled))

    def _find_lacking(self, shots: list[Shot], problems: Problems) -> None:
        served, taxonomy = {shot.focus for shot in shots}, self.taxonomy
        if taxonomy.background is not None and any(shot.is_complete for shot in shots):
            served.add(taxonomy.background)  # it is what those leave unmarked
        names = (f"'{taxonomy.target[c]}'" for c in taxonomy.inconsistent if c not in served)
        if (lacking := ", ".join(names)) and self.section.whole:  # the luck of the draw
            log.info(f"No labelled image shows {lacking}.")
        elif lacking:
            cause = "the source alone cannot teach" if taxonomy.source else "no source teaches"
            problems.add(
                f"no shots for {lacking}, which {cause}. Give some under `shots` in the task file."
            )

    def _with_incomplete(self, shot: Shot) -> Shot:
        incomplete = shot.annotation.incomplete | self.section.incomplete
        if self.taxonomy.background is not None and not shot.whole:  # it need not be drawn
            incomplete |= {self.taxonomy.background}
        annotation = dataclasses.replace(shot.annotation, incomplete=incomplete)
        example = dataclasses.replace(shot.example, annotation=annotation)
        return dataclasses.replace(shot, example=example)

    def _attach(self, names: patterns.Names, name: str, annotation: Annotation) -> Example:
        if (index := names.get(name)) is None:
            reason = (
                f"must be named after an image of target.train, such as {self.pool[0].name}.png."
            )
            raise FileError(annotation.place, reason)
        return dataclasses.replace(self.pool[index], annotation=annotation)

    def _from_masks(self, root: Path, problems: Problems) -> list[Shot]:
        shots, names = [], patterns.Names(self.pool)
        for path, file in patterns.find(root, "**/*").items():
            folder, _, name = path.partition("/")
            with problems.caught("shots.masks"):
                if not name:
                    raise UserError(f"masks go in {root}/<class>/<image name>.png.")
                focus = index_of(folder, self.taxonomy.target, "class folder")
                shots.append(Shot(self._attach(names, name, Mask(file, Binary(focus))), focus))
        return shots

    def _from_labels(self, pattern: str) -> list[Shot]:
        encoding = dataclasses.replace(self.target.classes.encoding, partial=True)
        if annotation_files.are_named_by(pattern):
            drawn = annotation_files.pair(self.target.root, pattern, self.pool, encoding)
            marked = [dataclasses.replace(self.pool[i], annotation=own) for i, own in drawn.items()]
            if empty := [own.place for own in drawn.values() if not (own.title or own.page.shapes)]:
                log.info(f"Nothing is drawn in {some(empty)}, so that is no shot of any class")
        else:
            files, names = patterns.find(self.target.root, pattern), patterns.Names(self.pool)
            marked = [self._attach(names, name, Mask(f, encoding)) for name, f in files.items()]
        return self._one_for_each_class(marked, whole=False)

    def _one_for_each_class(self, examples: list[Example], whole: bool) -> list[Shot]:
        present = np.argwhere(self.cache.counts(examples, len(self.taxonomy.target)))
        return [Shot(examples[index], int(focus), whole) for index, focus in present]

    def _drawn(self) -> list[Shot]:
        """Each class draws on its own, and more shots only add to those that fewer would give."""
        examples, classes = self.target.examples("train", labelled=True), self.taxonomy.target
        eligible = self.cache.counts(examples, len(classes)) >= self.section.min_pixels
        shots = []
        for focus in self.taxonomy.inconsistent:
            rng = np.random.default_rng([self.seed, zlib.crc32(fold(classes[focus]).encode())])
            order = rng.permutation(len(examples))
            chosen = order[eligible[order, focus]][: self.section.per_class]
            shots += [Shot(examples[index], focus) for index in chosen]
        return shots

    def _drawn_whole(self) -> list[Example]:
        """More images only add to those that fewer would give."""
        examples, count = self.target.examples("train", labelled=True), self.section.whole
        if len(examples) < count < ALL:
            raise UserError(f"cannot draw {count} images from the {len(examples)} of target.train.")
        order = np.random.default_rng(self.seed).permutation(len(examples))
        return [examples[index] for index in sorted(order[:count])]

    def _from_list(self, file: Path, given: list[Shot]) -> list[Shot]:
        """The listed ones among the `given` shots, and the rest from the training labels."""
        at_hand = {(shot.focus, shot.example.name): shot for shot in given}
        images = list({e.name: e for e in (*(s.example for s in given), *self.pool)}.values())
        names, wanted = patterns.Names(images), []
        for title, listed in yaml_file.mapping(yaml_file.read(file)).items():
            focus = index_of(title, self.taxonomy.target)
            wanted += [(focus, images[names.of(name)].name) for name in yaml_file.texts(listed)]

        if not at_hand.keys() >= set(wanted):
            listed_names = {name for _, name in wanted}
            labelled = [e for e in self.target.examples("train", True) if e.name in listed_names]
            found = self._one_for_each_class(labelled, whole=False)
            at_hand = {(shot.focus, shot.example.name): shot for shot in found} | at_hand
        for focus, name in wanted:
            if (focus, name) not in at_hand:
                raise UserError(
                    f"'{name}' is listed for '{self.taxonomy.target[focus]}', which it lacks."
                )
        return [at_hand[key] for key in wanted]


def by_class(shots: list[Shot], classes: tuple[str, ...]) -> dict[str, list[str]]:
    """Image names by class: the form in which a list of shots is saved and given again."""
    names: dict[str, list[str]] = {}
    for shot in sorted(shots, key=lambda shot: shot.focus):
        names.setdefault(classes[shot.focus], []).append(shot.example.name)
    return names


def _count(value: str) -> int:
    return ALL if fold(str(value)) == "all" else yaml_file.whole_number(value)
