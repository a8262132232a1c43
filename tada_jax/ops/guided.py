"""The guided filter (He, Sun and Tang, 2010), as a way to upsample."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tada_jax.ops.resize import interpolation, overlaps, resample, upsample_last

EPSILON = 1e-3  # colour variances far below this are taken for noise, not for edges


def guided_upsample(
    logits: Float[Array, "batch rows columns classes"], guide: Float[Array, "batch height width 3"]
) -> Float[Array, "batch height width classes"]:
    """Bilinear upsampling, plus what the colours of the `guide` say within each cell.

    In each 3x3 of cells, the logits are regressed on the colour. A pixel then moves by that slope
    times its departure from the colour of the cells around it.
    """
    grid, size = logits.shape[1:3], guide.shape[1:3]
    # A variance is a small difference of large means. An accelerator's rounding would swamp it.
    with jax.default_matmul_precision("highest"):
        colours, slopes = _regress(logits, guide)
    departure = guide - upsample_last(colours, size)

    # Upsampling the logits and three slopes would write four large arrays. So the rows are
    # upsampled first, and one product for each row upsamples across and sums the four terms.
    down, across = (interpolation(old, new, new, False) for old, new in zip(grid, size))
    rows = jnp.einsum("hr,brkc->bhkc", down, jnp.concatenate([logits, *slopes], 2))
    factors = jnp.pad(departure, ((0, 0), (0, 0), (0, 0), (1, 0)), constant_values=1)
    return (factors[..., None] * across[:, None]).reshape(*guide.shape[:3], -1) @ rows


def _regress(logits: Array, guide: Array) -> tuple[Array, list[Array]]:
    """Each cell's mean colour, and the logits' slope along each of its three channels."""
    grid, size = logits.shape[1:3], guide.shape[1:3]
    shrink = [overlaps(pixels, cells) for pixels, cells in zip(size, grid)]
    boxes = [_box(cells) for cells in grid]

    def local(x: Array) -> Array:
        return resample(x, *boxes)

    colours = resample(guide, *shrink)
    squares = resample(
        jnp.concatenate([guide * guide[..., i, None] for i in range(3)], -1), *shrink
    )
    mean, mean_logits = local(colours), local(logits)
    variance = [
        square - mean * mean[..., i, None] + EPSILON * np.eye(3, dtype=np.float32)[i]
        for i, square in enumerate(jnp.split(local(squares), 3, -1))
    ]
    covariance = [
        local(colours[..., i, None] * logits) - mean[..., i, None] * mean_logits for i in range(3)
    ]
    slopes: list = [
        sum(row[..., j, None] * covariance[j] for j in range(3)) for row in _inverse(variance)
    ]
    return colours, slopes


def _box(cells: int) -> np.ndarray:
    """The matrix that averages each cell with its two neighbours."""
    near = abs(np.arange(cells)[:, None] - np.arange(cells)) <= 1
    return (near / near.sum(1, keepdims=True)).astype(np.float32)


def _inverse(rows: list[Array]) -> list[Array]:
    """Of symmetric 3x3 matrices, by Cramer's rule, which any runtime can do."""
    cofactors = [jnp.cross(rows[i - 2], rows[i - 1]) for i in range(3)]
    determinant = (cofactors[0] * rows[0]).sum(-1, keepdims=True)
    return [row / determinant for row in cofactors]
