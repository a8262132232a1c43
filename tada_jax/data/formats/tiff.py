"""TIFF in any depth, layout and compression, through tifffile."""

import logging
import math
from typing import Any, BinaryIO

import cv2
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from tada_jax.data.formats.base import Picture, Raster, Refusal
from tada_jax.data.sizes import MAX_PIXELS

MOST_BYTES = 32 * MAX_PIXELS  # of all bands together
JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY)
READ = ("MINISWHITE", "MINISBLACK", "RGB", "PALETTE", "SEPARATED", "YCBCR", "MASK")

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs what it then raises


class Tiff(Picture):
    def __init__(self, file: BinaryIO) -> None:
        self._file = tifffile.TiffFile(file)
        page = self._page = self._file.pages.first
        self.stored_size = page.imagewidth, page.imagelength
        self.orientation = int(page.tags.valueof("Orientation", 1))
        self.is_deep = page.bitspersample > 8 and page.photometric != PHOTOMETRIC.PALETTE
        self.is_jpeg = page.compression in JPEGS

    def stored(self) -> Raster:
        page, pixels = self._page, self._bands()
        kind, alpha = PHOTOMETRIC(page.photometric).name, None
        if kind not in READ:
            raise Refusal(f"stores its colours as {kind}. Save it as RGB.")
        if pixels.dtype.kind == "c":
            raise Refusal("holds complex numbers. Save their magnitudes.")
        if len(page.extrasamples) == 1 and page.extrasamples[0]:  # tagged as alpha
            pixels, alpha = pixels[..., :-1], pixels[..., -1]
        if kind == "SEPARATED":
            light = 1 - pixels / np.float32(np.iinfo(pixels.dtype).max)
            light = light[..., :3] * light[..., 3:4] * np.iinfo(pixels.dtype).max
            pixels = light.round().astype(pixels.dtype)
        elif kind == "YCBCR" and not self.is_jpeg:  # which its codec converts
            pixels = cv2.cvtColor(np.ascontiguousarray(pixels[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB)
        palette = None
        if kind == "PALETTE" and page.colormap is not None:
            colours = page.colormap.T  # meant to be 16-bit, though some programs write 8
            palette = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
        no_data = float(page.nodata) if "GDAL_NODATA" in page.tags else None
        return Raster(pixels, palette, alpha, kind == "MINISWHITE", no_data)

    def _bands(self) -> np.ndarray:
        """`[height, width, bands]`, whether they are interleaved, in planes, or channels' pages."""
        series = self._file.series[0]
        axes = {axis: count for axis, count in zip(series.axes, series.shape) if count > 1}
        pages = math.prod(count for axis, count in axes.items() if axis not in "YXSC")
        pages += sum(len(own) for own in self._file.series[1:] if not self._is_aside(own.keyframe))
        if pages > 1:
            raise Refusal.stack(pages)
        if series.nbytes > MOST_BYTES:
            raise Refusal(f"is over the limit of {MOST_BYTES / 1e9:.1f} GB. Save fewer bands.")
        pixels = series.asarray(maxworkers=1)
        pixels = np.moveaxis(pixels, [series.axes.index(axis) for axis in "YX"], [0, 1])
        return pixels.reshape(*pixels.shape[:2], -1)

    def _is_aside(self, page: Any) -> bool:
        """Whether it is a level of a pyramid, a thumbnail or a mask of valid pixels."""
        width, height = self.stored_size
        scale = page.imagewidth / width
        is_smaller_copy = scale < 1 and abs(page.imagelength - scale * height) <= 2
        return page.is_reduced or page.is_mask or is_smaller_copy

    def close(self) -> None:
        self._file.close()
