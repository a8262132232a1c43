"""An image, with its mask if that is to be used."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np

from tada_jax.data import sizes
from tada_jax.data.assets import Asset
from tada_jax.data.colours import Range, Reading
from tada_jax.data.formats.base import Raster, turn
from tada_jax.data.labels import Decoder
from tada_jax.data.sizes import Size
from tada_jax.errors import FileError

Item = TypeVar("Item")

MEASURED = 32  # images that stand for a data set
CLEARLY = 1.5  # times the contrast along the outlines, for one way up to be the right one


@dataclasses.dataclass(frozen=True, slots=True)
class Example:
    name: str
    image: Asset
    mask: Asset | None = None
    decoder: Decoder | None = None
    reading: Reading = Reading()

    def pixels(self) -> np.ndarray:
        """The image as upright `[height, width, 3]` uint8 RGB."""
        return self.image.image(self.reading)

    def labels(self) -> tuple[np.ndarray, Size]:
        """The class indices at the mask's own size, and the image's size."""
        assert self.mask and self.decoder
        labels = self.decoder.decode(self.mask)
        with self.image.header() as picture:
            (width, height), orientation = picture.size, picture.orientation
        if abs(np.log(labels.shape[1] / labels.shape[0] * height / width)) > 0.05:
            if labels.min() == labels.max():  # tools leave a blank mask at its old size
                return np.full((height, width), labels[0, 0]), (width, height)
            raise FileError(
                self.mask.place,
                f"is {labels.shape[1]}x{labels.shape[0]}, another shape than its {width}x{height} "
                "image. Is it rotated, cropped, or another image's?",
            )
        if orientation != 1 and self.may_be_misturned() and self._fits_turned(labels, orientation):
            raise FileError(
                self.mask.place,
                f"was drawn without the turn that the EXIF orientation of {self.image.place} asks "
                "for. Turn the mask too, or remove that tag from the image.",
            )
        return labels, (width, height)

    def may_be_misturned(self) -> bool:
        """Whether EXIF turns the image but not its mask, in a way that their shapes do not show."""
        assert self.mask
        with self.image.header() as image, self.mask.header() as mask:
            same_shape = abs(np.log(image.size[0] / image.stored_size[0])) <= 0.025
            return image.orientation in range(2, 9) and mask.orientation == 1 and same_shape

    def _fits_turned(self, labels: np.ndarray, orientation: int) -> bool:
        """Whether the outlines lie on the image's edges only once they are turned like it."""
        image, box = sizes.resize_image(self.pixels(), (256, 256)), np.ones((3, 3), np.uint8)
        labels = sizes.resize_labels(labels, (256, 256))
        edges = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, box).sum(2)
        outlines = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, box) > 0
        return edges[turn(outlines, orientation)].sum() > CLEARLY * edges[outlines].sum()


def measure_range(examples: list[Example]) -> Range:
    """The range of a data set's values, from a few of its images. Nothing if those have 8 bits."""

    def deep(example: Example) -> Raster | None:
        with example.image.header() as picture:
            if not picture.is_deep:
                return None
            example.reading.values(raster := picture.stored())  # a refusal here names the file
            return raster

    rasters = filter(None, map(deep, evenly(examples, MEASURED)))
    first = next(rasters, None)
    return examples[0].reading.measure(itertools.chain([first], rasters)) if first else ()


def evenly(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of them, spread over the whole list."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]
