"""Giving a source image the look of a target image."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tada_jax.ops.augment import Images

Samples = Float[Array, "batch rows columns 3"]
Pixels = Float[Array, "*shape 3"]

# From linear sRGB to XYZ over the D65 white, and from the cube roots of that to L + 16, a and b.
_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
_XYZ /= _XYZ.sum(1, keepdims=True)
_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]])
_KNEE = 6 / 29


def match_colours(images: Images, own: Samples, wanted: Samples) -> Images:
    """Moves each LAB channel from the mean and deviation of `own` to those of `wanted`."""

    def moments(samples: Array) -> tuple[Array, Array]:
        lab = _to_lab(samples)
        # The floor keeps a grey image's rounding errors from growing into colour.
        return lab.mean((1, 2), keepdims=True), jnp.maximum(lab.std((1, 2), keepdims=True), 1)

    (mean, deviation), (new_mean, new_deviation) = moments(own), moments(wanted)
    return _from_lab((_to_lab(images) - mean) * (new_deviation / deviation) + new_mean)


def swap_amplitude(source: Images, target: Images, beta: float) -> Images:
    """FDA: `target`'s Fourier amplitude at frequencies up to floor(beta min(height, width)).

    The phase stays the source's. As in the original, the result is not clipped.
    """
    _, height, width, _ = source.shape
    reach, rows = int(beta * min(height, width)), np.arange(height)[:, None]
    low = (np.minimum(rows, height - rows) <= reach) & (np.arange(width // 2 + 1) <= reach)
    own, other = (jnp.fft.rfft2(images, axes=(1, 2)) for images in (source, target))
    swapped = jnp.where(low[..., None], jnp.abs(other) * jnp.exp(1j * jnp.angle(own)), own)
    return jnp.fft.irfft2(swapped, (height, width), axes=(1, 2))


def _to_lab(rgb: Pixels) -> Pixels:
    linear = jnp.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = _blend(linear, _XYZ)
    return _blend(jnp.where(xyz > _KNEE**3, jnp.cbrt(xyz), xyz / (3 * _KNEE**2) + 4 / 29), _LAB)


def _from_lab(lab: Pixels) -> Pixels:
    roots = _blend(lab, np.linalg.inv(_LAB))
    xyz = jnp.where(roots > _KNEE, roots**3, 3 * _KNEE**2 * (roots - 4 / 29))
    linear = jnp.clip(_blend(xyz, np.linalg.inv(_XYZ)), 0, 1)
    return jnp.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)


def _blend(pixels: Pixels, matrix: np.ndarray) -> Pixels:
    """An accelerator would round a plain product too coarsely for a and b."""
    return jnp.matmul(pixels, matrix.T, precision="highest")
