"""An image, with its annotation if that is to be used."""

import dataclasses
import hashlib
import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tada_jax.data.annotations.base import Annotation
from tada_jax.data.assets import Asset
from tada_jax.data.colours import Range, Reading
from tada_jax.data.formats.base import Raster
from tada_jax.data.sizes import Size

MEASURED = 32  # images that stand for a data set


@dataclasses.dataclass(frozen=True, slots=True)
class Example:
    name: str
    image: Asset
    annotation: Annotation | None = None
    reading: Reading = Reading()

    def pixels(self) -> np.ndarray:
        """The image as upright `[height, width, 3]` uint8 RGB."""
        return self.image.image(self.reading)

    def labels(self, size: Size | None = None, keep_marks: bool = False) -> np.ndarray:
        """See `Annotation.draw`."""
        assert self.annotation
        return self.annotation.draw(self.image, size, keep_marks)

    def translated(self, table: tuple[int, ...]) -> "Example":
        """With each class replaced by its entry in `table`."""
        assert self.annotation
        annotation = dataclasses.replace(self.annotation, table=table)
        return dataclasses.replace(self, annotation=annotation)


def measure_range(examples: list[Example]) -> Range:
    """The range of a data set's values, from a few of its images. Nothing if those have 8 bits."""

    def stored(example: Example) -> Raster:
        with example.image.header() as picture:
            example.reading.values(raster := picture.stored())  # a refusal here names the file
            return raster

    rasters = (stored(own) for own in evenly(examples, MEASURED) if own.image.is_deep())
    first = next(rasters, None)
    return examples[0].reading.measure(itertools.chain([first], rasters)) if first else ()


def evenly[Item](items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of them, spread over the whole list."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def shuffled[Item](items: Iterable[Item], seed: int, name: Callable[[Item], str]) -> list[Item]:
    """In a random order, which any two of them keep whatever others are added."""
    return sorted(
        items, key=lambda item: hashlib.sha256(ascii((seed, name(item))).encode()).digest()
    )
