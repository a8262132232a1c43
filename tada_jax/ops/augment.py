"""Photometric noise. Each image of a batch draws its own."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

Images = Float[Array, "batch height width 3"]
PerImage = Float[Array, "batch"]

LUMA = (0.299, 0.587, 0.114)


def perturb(key: PRNGKeyArray, images: Images, strength: float = 0.25) -> Images:
    """Colour jitter with probability 0.8, then a Gaussian blur with probability 0.5."""
    jittered, blurred, sigma, *amounts = jax.random.uniform(key, (7, len(images)))
    shifts = (jnp.where(jittered < 0.8, (2 * amount - 1) * strength, 0) for amount in amounts)
    # At a sigma of 0.01 the kernel is the identity.
    return blur(jitter(images, *shifts), jnp.where(blurred < 0.5, 0.15 + sigma, 0.01))


def jitter(
    images: Images, brightness: PerImage, contrast: PerImage, saturation: PerImage, hue: PerImage
) -> Images:
    """Scales the first three by 1 + their amount, then turns colours about the grey axis by `hue`.

    Zero changes nothing, and a `hue` of 1 is a full turn.
    """

    def scale(images: Array, centre: Array | float, amount: Array) -> Array:
        return jnp.clip(centre + (images - centre) * (1 + amount[:, None, None, None]), 0, 1)

    def luma(images: Array) -> Array:
        return (images * jnp.array(LUMA)).sum(-1, keepdims=True)

    images = scale(images, 0.0, brightness)
    images = scale(images, luma(images).mean((1, 2), keepdims=True), contrast)
    images = scale(images, luma(images), saturation)

    angle = 2 * jnp.pi * hue[:, None, None, None]
    grey = images.mean(-1, keepdims=True)
    across = (jnp.roll(images, 1, -1) - jnp.roll(images, -1, -1)) / 3**0.5
    return jnp.clip(grey + (images - grey) * jnp.cos(angle) + across * jnp.sin(angle), 0, 1)


def blur(images: Images, sigma: PerImage) -> Images:
    """A separable Gaussian as two matrix products, renormalised at the borders."""

    def kernel(size: int) -> Array:
        offset = jnp.arange(size)[:, None] - jnp.arange(size)
        return jax.nn.softmax(-0.5 * (offset / sigma[:, None, None]) ** 2)

    planes = jnp.einsum("bchw,bjw->bchj", images.transpose(0, 3, 1, 2), kernel(images.shape[2]))
    return jnp.einsum("bih,bchj->bijc", kernel(images.shape[1]), planes)


def perturb_features(
    key: PRNGKeyArray,
    features: Float[Array, "batch rows columns depth"],
    dropout: float,
    restyle: float,
) -> Float[Array, "batch rows columns depth"]:
    """Drops a share of each crop's channels, and adds some of another crop's mean feature.

    That mean mostly tells which photo a crop is from, which a classifier must learn to ignore.
    """
    drop_key, style_key = jax.random.split(key)
    kept = jax.random.uniform(drop_key, (len(features), 1, 1, features.shape[-1])) >= dropout
    amount = restyle * jax.random.normal(style_key, (len(features), 1, 1, 1))
    cells = features.reshape(len(features), -1, features.shape[-1])
    means = jnp.full_like(cells[:, None, :, 0], 1 / cells.shape[1]) @ cells  # quicker than a sum
    other = jnp.roll(means, 1, 0)[:, None]
    return features * (kept / (1 - dropout)) + amount * other
