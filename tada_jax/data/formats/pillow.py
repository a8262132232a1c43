"""The everyday formats, through Pillow."""

import contextlib
import struct
import warnings
from typing import BinaryIO

import imagecodecs
import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from tada_jax.data.formats.base import Picture, Raster, Refusal, split_alpha

pillow_heif.register_heif_opener()
warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # our own limit is lower
warnings.filterwarnings("ignore", "(Corrupt EXIF|Truncated File Read)")


class Pillow(Picture):
    """Of a file, or of an image that Pillow has opened already."""

    def __init__(self, source: BinaryIO | Image.Image) -> None:
        self._file = None if isinstance(source, Image.Image) else source
        try:
            image = source if isinstance(source, Image.Image) else Image.open(source)
        except Image.DecompressionBombError:
            raise Refusal.too_large() from None
        self._image, self.stored_size = image, image.size
        self._deep_png = image.format == "PNG" and ";16" in str(getattr(image, "tile", ""))
        self.is_deep = self._deep_png or image.mode.startswith(("I", "F"))
        self.is_jpeg = image.format in ("JPEG", "MPO")
        self.software = str(image.info.get("Software", ""))
        # PngImageFile's own getexif decodes the image. A TIFF from the user is upright already.
        with contextlib.suppress(struct.error, SyntaxError, ValueError, TypeError):  # cut short
            if image.format != "TIFF":
                self.orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)

    def stored(self) -> Raster:
        image = self._image
        # A phone's JPEG or HEIC may carry previews and depth maps, which are not pages.
        if self._file and image.format not in ("MPO", "HEIF") and getattr(image, "n_frames", 1) > 1:
            raise Refusal.stack(getattr(image, "n_frames", 1))
        if self._file and self._deep_png:  # Pillow would drop the low byte of its colours
            self._file.seek(0)
            return split_alpha(imagecodecs.png_decode(self._file.read()))
        if image.mode not in ("1", "L", "LA", "P", "RGB", "RGBA") and not self.is_deep:
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        pixels = np.asarray(image)
        if image.mode == "1":  # whose true is 255 in memory
            pixels = pixels.view(np.uint8) > 0
        raster = split_alpha(pixels.astype(pixels.dtype.newbyteorder("="), copy=False))
        if image.has_transparency_data and raster.alpha is None:
            raster = raster._replace(alpha=np.asarray(image.convert("RGBA").getchannel("A")))
        if image.mode == "P":
            colours = np.array(image.getpalette(), np.uint8).reshape(-1, 3)
            raster = raster._replace(palette=np.pad(colours, ((0, 256 - len(colours)), (0, 0))))
        return raster

    def close(self) -> None:
        """The file is its opener's to close."""
