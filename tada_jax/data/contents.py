"""What a picture shows, whatever its file's name, format, compression and metadata."""

import hashlib
from typing import NamedTuple

import numpy as np

from tada_jax.data.assets import Asset
from tada_jax.data.formats.base import turn
from tada_jax.outputs import SOFTWARE


class Content(NamedTuple):
    digest: str  # equal for pictures that differ at most by a turn or a mirroring
    orientation: int  # which of those eight this one is
    is_blank: bool
    is_ours: bool  # drawn by `predict` or `check`
    palette: dict[str, str]  # of a mask: the colour of each index in use, unless all are grey


Contents = dict[str, Content]  # by place, without the files that cannot be read


def of_image(asset: Asset) -> Content:
    with asset.header() as picture:
        raster, is_ours = picture.raster(), picture.software == SOFTWARE
    pixels = raster.pixels if raster.palette is None else raster.palette[raster.pixels[..., 0] * 1]
    if all(np.array_equal(pixels[..., 0], band) for band in np.moveaxis(pixels, 2, 0)[1:]):
        pixels = pixels[..., :1]  # grey, saved as colour
    return Content(*_identify(pixels, ""), is_ours, {})


def of_mask(asset: Asset) -> Content:
    raster, names, colours = asset.mask(), asset.class_names(), {}
    if raster.palette is not None:
        used = np.flatnonzero(np.bincount(raster.pixels.ravel()))
        colours = {str(index): "#" + raster.palette[index].tobytes().hex() for index in used}
    pixels = raster.pixels if raster.alpha is None else np.dstack([raster.pixels, raster.alpha])
    is_grey = raster.palette is None or (raster.palette == raster.palette[:, :1]).all()
    return Content(
        *_identify(pixels, f"{colours}{names}"), False, {} if is_grey or names else colours
    )


def _identify(pixels: np.ndarray, extra: str) -> tuple[str, int, bool]:
    """Of the eight ways up, takes the one whose sums along rows and columns sort first."""
    values = pixels[..., 0]
    if values.dtype.kind == "f":  # whole numbers add up to the same in any order
        values = np.nan_to_num(values.astype(np.float64)).clip(-1e6, 1e6) // 2**-10
    rows, columns = (values.sum(axis, dtype=np.float64) for axis in (1, 0))

    def sums(orientation: int) -> bytes:
        down, across = (columns, rows) if orientation > 4 else (rows, columns)
        down = down[::-1] if orientation in (3, 4, 7, 8) else down
        across = across[::-1] if orientation in (2, 3, 6, 7) else across
        return len(down).to_bytes(4) + down.tobytes() + across.tobytes()

    orientation = min(range(1, 9), key=sums)
    turned = np.ascontiguousarray(turn(pixels, orientation))
    digest = hashlib.sha256(f"{turned.shape}{turned.dtype}{extra}".encode(errors="replace"))
    digest.update(turned.data)
    return (
        digest.hexdigest()[:20],
        orientation,
        bool((pixels[0] == pixels[0, 0]).all() and (pixels == pixels[0]).all()),
    )
