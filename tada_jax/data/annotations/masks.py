"""An annotation that is a picture."""

import dataclasses
import math

import cv2
import numpy as np

from tada_jax.data import contents, sizes
from tada_jax.data.annotations.base import Annotation
from tada_jax.data.annotations.decoders import Decoder
from tada_jax.data.assets import Asset
from tada_jax.data.colours import Reading
from tada_jax.data.contents import Content
from tada_jax.data.formats.base import turn
from tada_jax.errors import FileError

CLEARLY = 1.5  # times the contrast along the outlines, for one way up to be the right one


@dataclasses.dataclass(frozen=True, slots=True)
class Mask(Annotation):
    decoder: Decoder

    @property
    def key(self) -> str:
        return self.decoder.key

    def content(self) -> Content:
        return contents.of_mask(self.file)

    def rasterise(self, image: Asset) -> np.ndarray:
        labels = self.decoder.decode(self.file)
        (width, height), orientation = image.size(), image.orientation()
        if abs(np.log(labels.shape[1] / labels.shape[0] * height / width)) > 0.05:
            if labels.min() == labels.max():  # tools leave a blank mask at its old size
                return np.full((height, width), labels[0, 0])
            raise FileError(
                self.place,
                f"is {labels.shape[1]}x{labels.shape[0]}, another shape than its {width}x{height} "
                "image. Is it rotated, cropped, or another image's?",
            )
        may_be = orientation != 1 and self.may_be_misturned(image)
        if may_be and _fits_only_turned(image, labels, orientation):
            raise FileError(
                self.place,
                f"was drawn without the turn that the EXIF orientation of {image.place} asks "
                "for. Turn the mask too, or remove that tag from the image.",
            )
        return labels

    def may_be_misturned(self, image: Asset) -> bool:
        """Whether EXIF turns the image but not the mask, in a way that their shapes do not show."""
        with image.header() as photo, self.file.header() as mask:
            same_shape = abs(math.log(photo.size[0] / photo.stored_size[0])) <= 0.025
            return photo.orientation in range(2, 9) and mask.orientation == 1 and same_shape


def _fits_only_turned(image: Asset, labels: np.ndarray, orientation: int) -> bool:
    """Whether the outlines lie on the image's edges only once they are turned like it."""
    with image.header() as picture:
        raster = picture.raster()
    reading = Reading(bands=() if raster.pixels.shape[2] in (1, 3, 4) else (1,))
    pixels, box = sizes.resize_image(reading.rgb(raster), (256, 256)), np.ones((3, 3), np.uint8)
    labels = sizes.resize_labels(labels, (256, 256))
    edges = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, box).sum(2)
    outlines = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, box) > 0
    return edges[turn(outlines, orientation)].sum() > CLEARLY * edges[outlines].sum()
