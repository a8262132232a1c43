"""A network's logits for one image of any size, tile by tile where it is large."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from tada_jax.data import tiles
from tada_jax.models.segmenter import Segmenter
from tada_jax.models.weights import Variables
from tada_jax.ops.resize import upsample


def logits_of(model: Segmenter, variables: Variables, image: jax.Array) -> jax.Array:
    """`[classes, rows, columns]` for one RGB image from 0 to 255.

    One tile is in memory at a time. Each fades into its neighbours, so no seam shows.
    """

    def network(image: jax.Array) -> jax.Array:
        return model.bind(variables)(image[None] / jnp.float32(255)).logits

    stride = model.backbone.stride
    grid, tile = (tiles.tile_shape(image.shape, side, stride) for side in (0, model.tile))
    if tile == grid:
        return network(image)[0]

    image = jax.image.resize(image, (grid[0] * stride, grid[1] * stride, 3), "linear", False)
    places = [tiles.starts(*lengths, model.tile, stride) for lengths in zip(grid, tile)]
    half = stride // 2  # the tiles are joined on a grid of 2x2 pixels
    shape = tile[0] * half, tile[1] * half
    down, across = (_fades(np.array(own) * half, length) for own, length in zip(places, shape))
    each = itertools.product(zip(places[0], down), zip(places[1], across))
    jobs = [(top, left, rows, columns) for (top, rows), (left, columns) in each]

    def add(total: jax.Array, job: tuple[jax.Array, ...]) -> tuple[jax.Array, None]:
        top, left, rows, columns = job
        size = (tile[0] * stride, tile[1] * stride, 3)
        logits = network(jax.lax.dynamic_slice(image, (top * stride, left * stride, 0), size))
        if logits.shape[2:] != shape:
            logits = upsample(logits, shape, model.align_corners)
        corner = (0, top * half, left * half)
        so_far = jax.lax.dynamic_slice(total, corner, logits.shape[1:])
        faded = logits[0] * rows[:, None] * columns
        return jax.lax.dynamic_update_slice(total, so_far + faded, corner), None

    nothing = jnp.zeros((model.classes, grid[0] * half, grid[1] * half))
    return jax.lax.scan(add, nothing, tuple(map(jnp.array, zip(*jobs))))[0]


def _fades(starts: np.ndarray, length: int) -> list[np.ndarray]:
    """Each tile's weights along one axis. They fall towards its ends, and sum to 1 over tiles."""
    tent = np.minimum(np.arange(length), np.arange(length)[::-1]).astype(np.float32) + 0.5
    total = np.zeros(starts[-1] + length, np.float32)
    for start in starts:
        total[start : start + length] += tent
    return [tent / total[start : start + length] for start in starts]
