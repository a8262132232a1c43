"""A network's logits for one image of any size, tile by tile where it is large."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np

from tada_jax.data import tiles
from tada_jax.inference.feature_cache import FeatureCache
from tada_jax.models import traces
from tada_jax.models.segmenter import Segmenter
from tada_jax.models.variables import Variables
from tada_jax.ops.resize import upsample


def logits_of(
    model: Segmenter,
    variables: Variables,
    image: jax.Array | np.ndarray,
    features: FeatureCache | None = None,
) -> jax.Array:
    """`[classes, rows, columns]` for one RGB image from 0 to 255.

    One tile is in memory at a time. Each fades into its neighbours, so no seam shows.
    """
    stride, network = model.backbone.stride, features.logits if features else compiled(model)
    grid, tile = (tiles.tile_shape(image.shape, side, stride) for side in (0, model.tile))
    if tile == grid:
        return network(variables, image)

    image = jax.image.resize(image, (grid[0] * stride, grid[1] * stride, 3), "linear", False)
    half = stride // 2  # the tiles are joined on a grid of 2x2 pixels
    starts = [half * np.array(tiles.starts(*own, model.tile, stride)) for own in zip(grid, tile)]
    down, across = (zip(own, _fades(own, cells * half)) for own, cells in zip(starts, tile))
    jobs = [(*row, *column) for row, column in itertools.product(down, across)]

    def add(total: jax.Array, job: tuple) -> jax.Array:
        top, rows, left, columns = job
        size = (2 * len(rows), 2 * len(columns), 3)
        logits = network(variables, jax.lax.dynamic_slice(image, (2 * top, 2 * left, 0), size))
        return _fade_in(total, logits, (0, top, left), rows, columns, model.align_corners)

    nothing = jnp.zeros((model.classes, grid[0] * half, grid[1] * half))
    if model.compute.platform != "export":  # within a compiled loop, a CPU convolves slowly
        return functools.reduce(add, jobs, nothing)
    stacked = tuple(map(jnp.array, zip(*jobs)))
    return jax.lax.scan(lambda total, job: (add(total, job), None), nothing, stacked)[0]


@functools.cache
def compiled(model: Segmenter) -> jax.stages.Wrapped:
    """The network, from its variables and one image to that image's logits."""

    def network(variables: Variables, image: jax.Array) -> jax.Array:
        return model.bind(variables)(image[None] / jnp.float32(255)).logits[0]

    return traces.jit(network, model, compiler_options=model.compute.compiler_options)


@functools.partial(jax.jit, static_argnums=5, donate_argnums=0)
def _fade_in(
    total: jax.Array,
    logits: jax.Array,
    corner: tuple,
    rows: jax.Array,
    columns: jax.Array,
    aligned: bool,
) -> jax.Array:
    if logits.shape[1:] != (shape := (len(rows), len(columns))):
        logits = upsample(logits[None], shape, aligned)[0]
    so_far = jax.lax.dynamic_slice(total, corner, logits.shape)
    return jax.lax.dynamic_update_slice(total, so_far + logits * rows[:, None] * columns, corner)


def _fades(starts: np.ndarray, length: int) -> list[np.ndarray]:
    """Each tile's weights along one axis. They fall towards its ends, and sum to 1 over tiles."""
    tent = np.minimum(np.arange(length), np.arange(length)[::-1]).astype(np.float32) + 0.5
    total = np.zeros(starts[-1] + length, np.float32)
    for start in starts:
        total[start : start + length] += tent
    return [tent / total[start : start + length] for start in starts]
