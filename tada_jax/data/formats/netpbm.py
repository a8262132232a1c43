"""PBM, PGM and PPM, through netpbmfile. Unlike Pillow, it leaves their values as they are."""

from typing import BinaryIO

import netpbmfile

from tada_jax.data.formats.base import Picture, Raster, Refusal, split_alpha


class Netpbm(Picture):
    def __init__(self, file: BinaryIO) -> None:
        self._file = netpbmfile.NetpbmFile(file)
        self.stored_size = self._file.width, self._file.height
        self.is_deep = self._file.maxval > 255

    def stored(self) -> Raster:
        if self._file.frames > 1:
            raise Refusal.stack(self._file.frames)
        pixels = self._file.asarray().reshape(self._file.height, self._file.width, -1)
        raster = split_alpha(pixels.astype(pixels.dtype.newbyteorder("=")))
        return raster._replace(white_is_zero=self._file.magicnumber in ("P1", "P4"))

    def close(self) -> None:
        self._file.close()
