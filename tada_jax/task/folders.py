"""Splits that are folders of images, with masks or annotation files."""

import dataclasses
import re
from pathlib import Path

from tada_jax.data.annotations.decoders import Encoding
from tada_jax.data.annotations.masks import Mask
from tada_jax.data.assets import File
from tada_jax.data.examples import Example
from tada_jax.errors import Problems, UserError, some
from tada_jax.garbage import uncollected
from tada_jax.names import fold
from tada_jax.outputs import is_our_picture
from tada_jax.task import annotation_files
from tada_jax.task.patterns import Names, find

_MASK_NAME = re.compile(r"(.+)[-_. ](masks?|labels?|labelids|gt|seg|annotation)", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class FolderSplit:
    """Images, and maybe labels, under `root`. `first`, `last` and `listed` narrow it by name."""

    root: Path
    images: str
    labels: str | None = None
    first: str | None = None
    last: str | None = None
    listed: Path | None = None

    @property
    def has_labels(self) -> bool:
        return self.labels is not None

    @uncollected()
    def examples(self, decoder: Encoding | None) -> list[Example]:
        """In order of name. Without a `decoder`, the labels are not looked for."""
        drawn = annotation_files.are_named_by(self.labels)
        images = find(self.root, self.images, but_not=None if drawn else self.labels)
        images = {name: file for name, file in images.items() if not _is_mask(name, images)}
        chosen = self._narrow(images)
        if decoder is None or self.labels is None:
            return [Example(name, file) for name, file in chosen.items()]
        if drawn:
            return self._annotated(images, chosen, self.labels, decoder)

        masks = {fold(k): file for k, file in find(self.root, self.labels, self.images).items()}
        folded = {name: fold(name) for name in images}
        problems = Problems()
        unpaired = [name for name in chosen if folded[name] not in masks]
        if ours := {name for name in unpaired if is_our_picture(chosen[name].place)}:
            chosen = {name: file for name, file in chosen.items() if name not in ours}
            images = {name: file for name, file in images.items() if name not in ours}
        if bare := [chosen[name].place for name in unpaired if name not in ours]:
            problems.add(
                f"{len(bare)} image(s) have no label file matching '{self.labels}': {some(bare)}. "
                "Files pair by what * matches, less the extension."
            )
        names = set(folded.values())
        spare = [file.place for name, file in masks.items() if name not in names]
        if spare and len(chosen) == len(images):
            problems.add(
                f"{len(spare)} label file(s) have no image matching '{self.images}': {some(spare)}."
            )
        if problems.found:
            raise UserError(" ".join(problems.found))
        return [
            Example(name, file, Mask(masks[folded[name]], decoder)) for name, file in chosen.items()
        ]

    def _annotated(
        self, images: dict[str, File], chosen: dict[str, File], labels: str, encoding: Encoding
    ) -> list[Example]:
        """An image that nobody has annotated is left out."""
        every = [Example(*item) for item in images.items()]
        drawings = annotation_files.pair(self.root, labels, every, encoding)
        found = [dataclasses.replace(every[i], annotation=own) for i, own in drawings.items()]
        if not (found := [example for example in found if example.name in chosen]):
            raise UserError(f"'{labels}' annotates none of the images '{self.images}'.")
        return found

    def _narrow(self, images: dict[str, File]) -> dict[str, File]:
        if not (self.first or self.last or self.listed):
            return images
        index, names = Names([Example(*item) for item in images.items()]), list(images)
        start = index.of(self.first) if self.first else 0
        stop = index.of(self.last) + 1 if self.last else len(names)
        kept = set(range(start, stop))
        if self.listed:
            try:
                lines = self.listed.read_text("utf-8-sig").splitlines()
            except (OSError, UnicodeError) as error:
                raise UserError(f"cannot read {self.listed} as a UTF-8 list: {error}") from error
            kept &= {index.of_line(line) for line in lines if line.strip()}
        if not kept:
            raise UserError(f"`first`, `last` and `list` leave no image of '{self.images}'.")
        return {names[i]: images[names[i]] for i in sorted(kept)}


def _is_mask(name: str, images: dict[str, File]) -> bool:
    """Whether it is a NAME_mask.png, or the like, beside NAME. A mask is never a JPEG."""
    match = None if name[-1:].isdigit() else _MASK_NAME.fullmatch(name)  # most names, and quickly
    return bool(match and match[1] in images) and not re.search(r"(?i)\.jpe?g$", images[name].place)
