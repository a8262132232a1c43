"""Pairs the images of a split with what annotation files say of them."""

from pathlib import Path

from tada_jax.console import log
from tada_jax.data.annotations import drawings, yolo
from tada_jax.data.annotations.decoders import Encoding
from tada_jax.data.annotations.drawings import Document, Drawing
from tada_jax.data.annotations.shapes import Page
from tada_jax.data.examples import Example
from tada_jax.errors import FileError, Problems, UserError, some
from tada_jax.outputs import is_our_picture
from tada_jax.task.pairing import Pairing
from tada_jax.task.patterns import find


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
    pairing, paired, problems = Pairing(root, images), dict[int, Drawing](), Problems()
    documents = read(root, pattern)
    for name, document in documents.items():
        with problems.caught():
            found = pairing.indices(name, document)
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
    if not encoding.partial and (blank := sum(not own.page.shapes for own in paired.values())):
        log.info(f"'{pattern}' lists {blank} image(s) with nothing drawn, and so only background")
    if pattern.lower().endswith(".txt") and not encoding.partial:  # YOLO omits an empty file
        for index in set(range(len(images))) - paired.keys():
            if is_our_picture(images[index].image.place):
                continue
            empty = Document(images[index].image, (), False)
            paired[index] = Drawing.of(empty, Page("no labels", None, ()), encoding)
    return dict(sorted(paired.items()))
