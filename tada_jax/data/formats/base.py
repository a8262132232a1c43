"""What every format's decoder gives."""

import abc
from typing import NamedTuple, Self

import numpy as np

from tada_jax.data.sizes import MAX_PIXELS, Size


class Refusal(Exception):
    """Why a sound file is of no use. It reads on from the file's name."""

    @classmethod
    def too_large(cls) -> Self:
        return cls(f"is over the limit of {MAX_PIXELS // 10**6} megapixels. Cut it into parts.")

    @classmethod
    def stack(cls, pages: int) -> Self:
        return cls(f"holds {pages} pages or frames. Save each as a file of its own.")


class Raster(NamedTuple):
    """The values that a file stores."""

    pixels: np.ndarray  # [height, width, bands], without alpha; bool for one bit a pixel
    palette: np.ndarray | None = None  # [entries, 3] uint8
    alpha: np.ndarray | None = None  # [height, width]
    white_is_zero: bool = False
    no_data: float | None = None


class Picture(abc.ABC):
    """Making one reads only the header."""

    stored_size: Size
    orientation = 1  # EXIF's number for how the stored pixels must be turned
    is_deep = False  # whether it has more than 8 bits a band
    is_jpeg = False
    software = ""  # the program that wrote it, if it says

    @abc.abstractmethod
    def stored(self) -> Raster:
        """Before any turning."""

    @abc.abstractmethod
    def close(self) -> None: ...

    @property
    def size(self) -> Size:
        """Upright."""
        width, height = self.stored_size
        return (height, width) if self.orientation in (5, 6, 7, 8) else (width, height)

    def raster(self) -> Raster:
        """Upright."""
        raster = self.stored()
        alpha = None if raster.alpha is None else turn(raster.alpha, self.orientation)
        return raster._replace(pixels=turn(raster.pixels, self.orientation), alpha=alpha)


def turn(pixels: np.ndarray, orientation: int) -> np.ndarray:
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    pixels = pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
    return pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels


def split_alpha(pixels: np.ndarray) -> Raster:
    """For formats in which a second or a fourth band is always alpha."""
    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] in (2, 4):
        return Raster(pixels[..., :-1], alpha=pixels[..., -1])
    return Raster(pixels)
