"""From the values in an image file to the 8-bit RGB that a network takes."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np

from tada_jax.data.formats.base import Raster, Refusal

Range = tuple[float, ...]  # the values that become black and white, or nothing

WHITES = (1, 255, 1023, 4095, 16383, 65535)  # the usual ones
FILLED = 0.4  # values that span this share of a usual range are taken to be in it
NO_DATA = (-9999, -32767, -32768)
MEASURED = 1000  # pixels along the longer side, at most


class Reading(NamedTuple):
    """How one data set's images are read.

    Attributes:
        bands: The one or three to use, counted from 1.
        range: For images of more than 8 bits. Without it, each is scaled by its own.
    """

    bands: tuple[int, ...] = ()
    range: Range = ()

    def values(self, raster: Raster) -> np.ndarray:
        """`[height, width, 1 or 3]`: the chosen bands, in which more is brighter."""
        pixels, count = raster.pixels, raster.pixels.shape[2]
        if raster.palette is not None:
            return raster.palette[pixels[..., 0].astype(np.uint16)]
        if pixels.dtype == bool:
            pixels = pixels * np.uint8(255)
        if raster.white_is_zero:
            pixels = 1 - pixels if pixels.dtype.kind == "f" else ~pixels
        if self.bands and raster.alpha is not None:  # infrared is often tagged as alpha
            pixels, count = np.dstack([pixels, raster.alpha]), count + 1
        if max(self.bands, default=0) > count:
            raise Refusal(f"has {count} band(s), and `bands` asks for number {max(self.bands)}.")
        if not self.bands and (count == 2 or count > 4):
            raise Refusal(
                f"has {count} bands. Choose three as red, green and blue, or one as grey, "
                f"with a line such as `bands: [{min(count, 3)}, 2, 1]` beside `classes`."
            )
        return pixels[..., [band - 1 for band in self.bands]] if self.bands else pixels[..., :3]

    def rgb(self, raster: Raster) -> np.ndarray:
        """`[height, width, 3]` uint8."""
        values = self.values(raster)
        if values.dtype != np.uint8:
            low, high = self.range or self.measure([raster])
            with np.errstate(over="ignore"):
                values = scale(values.astype(np.float32), low, high).astype(np.uint8)
        return np.ascontiguousarray(values.repeat(3, 2) if values.shape[2] == 1 else values)

    def measure(self, rasters: Iterable[Raster]) -> Range:
        """One range that keeps the contrast of all these images."""
        ends = [end for raster in rasters for end in _ends(self.values(raster), raster.no_data)]
        low, high = min(ends, default=0.0), max(ends, default=1.0)
        white = next((white for white in WHITES if high <= white), 0)
        if white and low >= 0 and (high - low >= FILLED * white or low == high):
            return 0.0, float(white)
        return low, high if high > low else low + abs(low) + 1


def scale(values: Any, low: float, high: float) -> Any:
    """Whole numbers from 0 to 255, with NaN as 0. It takes a JAX array too, for the exports."""
    arrays = values.__array_namespace__()
    scaled = arrays.round((values - low) * (255 / (high - low)))
    return arrays.where(scaled > 0, arrays.minimum(scaled, 255), 0)


def _ends(values: np.ndarray, no_data: float | None) -> list[float]:
    """The lowest and highest value, leaving out hot pixels and those that stand for no data."""
    step = max(values.shape) // MEASURED + 1
    sample = values[::step, ::step].astype(np.float32)
    blanks = [0, *NO_DATA, *([] if no_data is None else [no_data])]
    blanks += [np.iinfo(values.dtype).max] if values.dtype.kind in "iu" else []
    valid = ~np.isin(sample, np.array(blanks, np.float32)) & (abs(sample) < 1e30)
    if not valid.any():
        return []
    filled = np.where(valid, sample, np.median(sample[valid]))
    smooth = np.atleast_3d(cv2.medianBlur(np.pad(filled, ((1, 1), (1, 1), (0, 0)), "reflect"), 3))
    smooth = smooth[1:-1, 1:-1]
    return [float(smooth.min()), float(smooth.max())]
