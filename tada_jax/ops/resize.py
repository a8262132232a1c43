"""Resizing on the device, mostly between a network's grid of cells and an image's pixels."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Shaped, UInt8

Length = Any  # an int, or a traced or symbolic one


def upsample(
    logits: Float[Array, "batch classes rows columns"],
    size: tuple[Length, Length],
    align_corners: bool,
) -> Float[Array, "batch classes height width"]:
    """Bilinear resizing as two matrix products, whose gradient is two more and not a scatter."""
    down = interpolation(logits.shape[2], size[0], size[0], align_corners)
    across = interpolation(logits.shape[3], size[1], size[1], align_corners)
    return jnp.einsum("bcrw,hr->bchw", logits @ across.T, down)


def upsample_last(
    x: Float[Array, "batch rows columns channels"], size: tuple[int, ...]
) -> Float[Array, "batch height width channels"]:
    """`upsample` with the channels last, and the corners not aligned."""
    return resample(
        x, *(interpolation(old, new, new, False) for old, new in zip(x.shape[1:], size))
    )


def resample(
    x: Float[Array, "batch rows columns channels"], down: ArrayLike, across: ArrayLike
) -> Float[Array, "batch height width channels"]:
    """Applies a `[height, rows]` matrix and a `[width, columns]` one."""
    batch, rows, _, channels = x.shape

    def each(matrix: ArrayLike, x: Array) -> Array:
        """A copy of the matrix for each of `x`'s spares transposing the large result."""
        return jnp.broadcast_to(matrix, (len(x), *jnp.shape(matrix))) @ x

    wide = each(across, x.reshape(batch * rows, -1, channels))
    return each(down, wide.reshape(batch, rows, -1)).reshape(batch, -1, *wide.shape[1:])


def like_opencv(
    image: UInt8[Array, "height width 3"], size: tuple[int, int]
) -> Float[Array, "rows columns 3"]:
    """`data.sizes.resize_image` for an exported model, whose input's shape is symbolic."""
    (height, width, _), (columns, rows) = image.shape, size
    shrinks = jnp.float32(rows * columns) < jnp.asarray(height, float) * jnp.asarray(width, float)
    down, across = (
        jnp.where(shrinks, overlaps(old, new), bicubic(old, new))
        for old, new in ((height, rows), (width, columns))
    )
    planes = jnp.matmul(down, image.astype(float).transpose(2, 0, 1), precision="highest")
    planes = jnp.matmul(planes, across.T, precision="highest")
    return jnp.clip(jnp.round(planes), 0, 255).transpose(1, 2, 0)


def bicubic(old: Length, new: int) -> Float[Array, "new old"]:
    """The weights of OpenCV's and PyTorch's bicubic resizing, whose a is -0.75."""
    position = (jnp.arange(new, dtype=float)[:, None] + 0.5) * jnp.asarray(old, float) / new - 0.5
    taps = jnp.floor(position) + np.arange(-1.0, 3)
    d = jnp.abs(position - taps)
    weights = jnp.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    nearest = jnp.clip(taps, 0, jnp.asarray(old, float) - 1)[..., None] == jnp.arange(old)
    return jnp.where(nearest, weights[..., None], 0).sum(1)


def overlaps(old: Length, new: int) -> Float[Array, "new old"]:
    """How much of each new pixel each old one covers. In units of 1 / (old new) it is exact."""
    wide = jnp.asarray(old, float)
    start, pixel = jnp.arange(new, dtype=float)[:, None] * wide, jnp.arange(old, dtype=float) * new
    return jnp.maximum(jnp.minimum(start + wide, pixel + new) - jnp.maximum(start, pixel), 0) / wide


def interpolation(cells: int, size: Length, length: Length, align_corners: bool) -> Array:
    distance = positions(cells, size, length, align_corners)[:, None] - jnp.arange(cells)
    return jnp.maximum(1 - jnp.abs(distance), 0)


def positions(cells: int, size: Length, length: Length, align_corners: bool) -> Array:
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


def one_pixel_a_cell(
    key: PRNGKeyArray, pixels: Shaped[Array, "batch height width"], grid: tuple[int, ...]
) -> Shaped[Array, "batch rows columns"]:
    """The value at one random place within the cells. Over many draws, every pixel counts alike."""
    side = pixels.shape[1] // grid[0]
    down, across = jax.random.randint(key, (2,), 0, side)
    return pixels.reshape(len(pixels), grid[0], side, grid[1], side)[:, :, down, :, across]
