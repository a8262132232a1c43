"""A 3x3 convolution in up to a quarter of the multiplications (Lavin and Gray, 2016).

The image is cut into overlapping tiles. In the right basis, convolving a tile is one multiplication
for each of its entries, so the sum over the channels is one matrix product for each entry.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

POINTS = (0, 1, -1, 2, -0.5)  # where the polynomials are evaluated; these round least


def convolve(x: jax.Array, kernel: jax.Array, dilation: int, padded: bool) -> jax.Array:
    """`convolution.convolve` with a stride of 1.

    It computes in float32, since the change of basis magnifies rounding errors.
    """
    margin, batch, inputs = dilation * padded, len(x), x.shape[-1]
    height, width = (side + 2 * (margin - dilation) for side in x.shape[1:3])
    (rows, tall), (columns, wide) = (_tiling(math.ceil(n / dilation)) for n in (height, width))
    of_tile, of_kernel, to_pixels = map(np.kron, _bases(tall), _bases(wide))

    # Pixels that lie `dilation` apart form an image of their own. The spare block at the end of
    # each side holds the last tile's overlap.
    below = (rows + 1) * tall * dilation - x.shape[1] - margin
    right = (columns + 1) * wide * dilation - x.shape[2] - margin
    tiles = jnp.pad(x.astype(jnp.float32), ((0, 0), (margin, below), (margin, right), (0, 0)))
    tiles = tiles.reshape(batch, rows + 1, tall, dilation, columns + 1, wide, dilation, inputs)
    tiles = tiles.transpose(2, 5, 1, 4, 0, 3, 6, 7)
    tiles = jnp.concatenate([tiles[:, :, :-1], tiles[:2, :, 1:]], 0)
    tiles = jnp.concatenate([tiles[:, :, :, :-1], tiles[:, :2, :, 1:]], 1)

    entries = len(of_tile)
    taps = kernel.astype(jnp.float32).transpose(1, 2, 0, 3).reshape(9, -1)
    left = (of_tile @ tiles.reshape(entries, -1)).reshape(entries, -1, inputs)
    products = jnp.einsum("eti,eoi->eto", left, (of_kernel @ taps).reshape(entries, -1, inputs))
    y = jnp.matmul(to_pixels, products.reshape(entries, -1))
    y = y.reshape(tall, wide, rows, columns, batch, dilation, dilation, -1)
    y = y.transpose(4, 2, 0, 5, 3, 1, 6, 7).reshape(batch, rows * tall * dilation, -1, len(kernel))
    return y[:, :height, :width].astype(x.dtype)


def _tiling(pixels: int) -> tuple[int, int]:
    """The number of tiles along a side, and the outputs of each, with the fewest entries."""
    options = [(math.ceil(pixels / outputs), outputs) for outputs in (2, 3, 4)]
    return min(options, key=lambda option: option[0] * (option[1] + 2))


def _bases(outputs: int) -> list[np.ndarray]:
    """Along one axis: the matrices for a tile, for a kernel, and back to pixels (Toom-Cook)."""

    def evaluation(terms: int) -> np.ndarray:
        at_infinity = np.eye(terms)[-1]
        return np.vstack([np.vander(POINTS[: outputs + 1], terms, increasing=True), at_infinity])

    matrices = np.linalg.inv(evaluation(outputs + 2)).T, evaluation(3), evaluation(outputs).T
    return [matrix.astype(np.float32) for matrix in matrices]
