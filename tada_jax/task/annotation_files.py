"""Pairs the images of a split with what annotation files say of them."""

import re
from collections.abc import Iterator
from pathlib import Path

from tada_jax.console import log
from tada_jax.data.annotations import drawings, yolo
from tada_jax.data.annotations.decoders import Encoding
from tada_jax.data.annotations.drawings import Document, Drawing
from tada_jax.data.annotations.shapes import Page
from tada_jax.data.examples import Example
from tada_jax.errors import FileError, Problems, UserError, some
from tada_jax.task.patterns import Names, find


def are_named_by(pattern: str | None) -> bool:
    return (pattern or "").lower().rpartition(".")[2] in drawings.EXTENSIONS


def read(root: Path, pattern: str) -> dict[str, Document]:
    """By what the pattern's stars match."""
    documents, problems = {}, Problems()
    for name, file in find(root, pattern).items():
        if Path(file.place).name not in yolo.KEYS:
            with problems.caught():
                documents[name] = drawings.read(file)
    problems.raise_any()
    return documents


def pair(root: Path, pattern: str, images: list[Example], encoding: Encoding) -> dict[int, Drawing]:
    """By the index of each image that has one.

    A file of many images may go beyond `images`, unless it holds shots, which must not go unused.
    """
    names, paired, problems = Names(images), dict[int, Drawing](), Problems()
    documents = read(root, pattern)
    for name, document in documents.items():
        with problems.caught():
            found = _indices(name, document, names)
            lost = [
                page.image for page, i in zip(document.pages, found) if i is None and page.shapes
            ]
            if lost and (document.is_of_one_image or encoding.partial or set(found) == {None}):
                reason = f"is drawn on {some(lost)}, which is not among the images"
                raise FileError(document.file.place, f"{reason}, such as {images[0].image.place}.")
            if lost:
                log.info(f"{document.file.place} also has {len(lost)} images outside this split")
            for page, index in zip(document.pages, found):
                if index in paired:
                    raise UserError(
                        f"{paired[index].place} and {document.file.place} both annotate "
                        f"{images[index].image.place}. Keep one."
                    )
                if index is not None:
                    paired[index] = Drawing.of(document, page, encoding)
    problems.raise_any()
    if pattern.lower().endswith(".txt") and not encoding.partial:  # YOLO omits an empty file
        for index in set(range(len(images))) - paired.keys():
            empty = Document(images[index].image, (), False)
            paired[index] = Drawing.of(empty, Page("no labels", None, ()), encoding)
    return dict(sorted(paired.items()))


def _indices(name: str, document: Document, names: Names) -> list[int | None]:
    """Which image each page is of."""
    if document.is_of_one_image:  # its own name comes first, since the path inside goes stale
        guesses = (name, *_endings(document.file.place.rpartition(".")[0]))
        known = map(names.get, (*guesses, *_endings(document.pages[0].image)))
        return [next((index for index in known if index is not None), None)]
    # Paths begin in another machine's folders. All drop the same number of them, as few as will
    # do, so that val/1.jpg is never taken for train/1.jpg.
    endings = [list(_endings(page.image)) for page in document.pages]
    for dropped in range(max(map(len, endings), default=0)):
        found = [names.get(own[min(dropped, len(own) - 1)]) for own in endings]
        if set(found) != {None}:
            return found
    return [None] * len(endings)


def _endings(path: str) -> Iterator[str]:
    """The path with ever fewer folders, and last without the prefix of a Label Studio upload."""
    parts = path.replace("\\", "/").split("/")
    yield from ("/".join(parts[start:]) for start in range(len(parts)))
    yield re.sub(r"^[0-9a-f]{8}-", "", parts[-1])
