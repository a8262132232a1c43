"""Moving between a network's grid of cells and an image's pixels."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Shaped, UInt8

from tada_jax.ops.losses import top_class

BAND = 2**24  # how many full-size logits `label_map` holds at a time


def upsample(
    logits: Float[Array, "batch classes rows columns"], size: tuple[int, int], align_corners: bool
) -> Float[Array, "batch classes height width"]:
    """Bilinear resizing as two matrix products, whose gradient is two more and not a scatter."""
    down = _interpolation(logits.shape[2], size[0], size[0], align_corners)
    across = _interpolation(logits.shape[3], size[1], size[1], align_corners)
    return jnp.einsum("bcrw,hr->bchw", logits @ across.T, down)


def label_map(
    logits: Float[Array, "classes rows columns"],
    size: Int[Array, "2"],
    canvas: tuple[int, int],
    align_corners: bool,
) -> tuple[UInt8[Array, "height width"], Float[Array, "height width"]]:
    """`top_class` of the logits upsampled to `size`, in the top left corner of a `canvas`.

    `size` may be traced, so one program serves images of many sizes. The work goes band by band,
    so memory does not grow with pixels times classes.
    """
    classes, rows, columns = logits.shape
    wide = logits.swapaxes(0, 1) @ _interpolation(columns, size[1], canvas[1], align_corners).T

    def row(position: Array) -> tuple[Array, Array]:
        above, below = (wide[edge(position).astype(int)] for edge in (jnp.floor, jnp.ceil))
        labels, confidence = top_class((above + (below - above) * (position % 1))[None, :, None])
        return labels[0, 0], confidence[0, 0]

    positions = _positions(rows, size[0], canvas[0], align_corners)
    return jax.lax.map(row, positions, batch_size=max(1, BAND // (classes * canvas[1])))


def _interpolation(cells: int, size: int | Array, length: int, align_corners: bool) -> Array:
    distance = _positions(cells, size, length, align_corners)[:, None] - jnp.arange(cells)
    return jnp.maximum(1 - jnp.abs(distance), 0)


def _positions(cells: int, size: int | Array, length: int, align_corners: bool) -> Array:
    """Where each of `length` pixels lies among the cells, if `size` pixels span them."""
    pixel = jnp.arange(length, dtype=jnp.float32)
    if align_corners:
        return jnp.minimum(pixel * (cells - 1) / jnp.maximum(size - 1, 1), cells - 1)
    return jnp.clip((pixel + 0.5) * cells / size - 0.5, 0, cells - 1)


def at_cells(
    pixels: Shaped[Array, "batch height width"], grid: tuple[int, ...]
) -> Shaped[Array, "batch rows columns"]:
    """The value under the centre of each cell of a coarser grid."""
    rows, columns = (
        (2 * np.arange(cells) + 1) * size // (2 * cells)
        for cells, size in zip(grid, pixels.shape[1:])
    )
    return pixels[:, rows][:, :, columns]
