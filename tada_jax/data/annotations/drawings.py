"""An annotation that is a list of shapes, and the files that hold them."""

import contextlib
import dataclasses
import functools
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
import yaml
from PIL import Image

from tada_jax.data.annotations import coco, cvat, label_studio, labelme, yolo
from tada_jax.data.annotations.base import Annotation
from tada_jax.data.annotations.decoders import Encoding
from tada_jax.data.annotations.shapes import HOLES, IGNORE, Page
from tada_jax.data.assets import Asset, File
from tada_jax.data.contents import Content
from tada_jax.errors import FileError, suggest
from tada_jax.names import fold
from tada_jax.taxonomy import PADDING, UNLABELLED

EXTENSIONS = ("json", "xml", "txt")
MOST_BYTES = 1_000_000_000


@dataclasses.dataclass(frozen=True)
class Document:
    """An annotation file, read."""

    file: Asset
    pages: tuple[Page, ...]
    is_of_one_image: bool  # and so named after it


@dataclasses.dataclass(frozen=True, slots=True)
class Drawing(Annotation):
    title: str  # of its image, where the file holds several
    page: Page = dataclasses.field(compare=False)
    values: tuple[int, ...]  # of the shapes
    undrawn: int
    digest: str

    @classmethod
    def of(cls, document: Document, page: Page, encoding: Encoding) -> "Drawing":
        """If the `encoding` is partial, undrawn pixels have no label even with a background."""
        background = UNLABELLED if encoding.background is None else encoding.background
        # A shot's unlabelled pixels are not its class. Those that say nothing count as padding.
        known = dict.fromkeys(HOLES, background)
        known |= {IGNORE: PADDING if encoding.partial else UNLABELLED}
        known |= {fold(name): index for name, index in encoding.names}
        for label in (shape.label for shape in page.shapes if fold(shape.label) not in known):
            advice = suggest(label, dict(encoding.names))
            raise FileError(document.file.place, f"has the unknown label '{label}'. {advice}")
        values = tuple(known[fold(shape.label)] for shape in page.shapes)
        scribbled = {value for shape, value in zip(page.shapes, values) if shape.is_scribble}
        return cls(
            document.file,
            "" if document.is_of_one_image else page.image,
            page,
            values,
            UNLABELLED if encoding.partial else background,
            hashlib.sha256(ascii(page[1:]).encode()).hexdigest()[:20],
            incomplete=frozenset(scribbled if encoding.partial else ()),
        )

    @property
    def place(self) -> str:
        return f"{self.file.place} ({self.title})" if self.title else self.file.place

    @property
    def key(self) -> str:
        return f"drawing {self.undrawn}"

    @property
    def meaning(self) -> tuple[object, ...]:
        return self.values, self.undrawn

    def stamp(self) -> str:
        """By content, so that a change to one image in a file leaves the others cached."""
        return f"{self.digest} {self.values}"

    def content(self) -> Content:
        return Content(self.digest, 1, not self.page.shapes, False, {})

    def rasterise(self, image: Asset) -> np.ndarray:
        size, said = image.size(), self.page.size
        if said and said != size:
            raise FileError(
                self.place,
                f"was drawn on {said[0]}x{said[1]} pixels, but {image.place} is "
                f"{size[0]}x{size[1]}. Was the image resized or turned since?",
            )
        canvas = Image.new("L", size, self.undrawn)
        with _naming(self.place):
            for shape, value in zip(self.page.shapes, self.values):
                shape.paint(canvas, value)
        return np.array(canvas)


def read(file: File) -> Document:
    """Its extension and its keys tell the format."""
    with _naming(file.place):
        if file.place.lower().endswith(".txt"):  # not remembered, as its names are in another file
            return Document(file, tuple(yolo.read(Path(file.place))), True)
        return _read(file, file.stamp())


@functools.lru_cache(1024)
def _read(file: File, _stamp: str) -> Document:
    path = Path(file.place)
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"it is over the limit of {MOST_BYTES // 10**9} GB")
    if path.suffix.lower() == ".xml":
        return Document(file, tuple(cvat.read(file.read())), False)
    match fields := json.loads(file.read()):
        case {"shapes": _}:
            return Document(file, tuple(labelme.read(fields)), True)
        case {"images": _, "annotations": _}:
            return Document(file, tuple(coco.read(fields)), False)
        case [{"annotations": _}, *_]:
            return Document(file, tuple(label_studio.read(fields)), False)
    raise ValueError("it is not labelme's or COCO's JSON, nor Label Studio's full JSON export")


@contextlib.contextmanager
def _naming(place: str) -> Iterator[None]:
    """Whatever a damaged or foreign file makes a reader raise becomes an error that names it."""
    try:
        yield
    except KeyError as error:
        raise FileError(place, f"cannot be read: it lacks {error}.") from error
    except (
        ValueError,
        TypeError,
        AttributeError,
        IndexError,
        OverflowError,
        RecursionError,
        OSError,
        ParseError,
        yaml.YAMLError,
    ) as error:
        raise FileError(place, f"cannot be read: {error}.") from error
