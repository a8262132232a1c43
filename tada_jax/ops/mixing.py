"""Pasting parts of images on others: by class, as in TADA's mixing, or by rectangle."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from tada_jax.ops.augment import Images
from tada_jax.ops.losses import Labels, PerPixel, one_hot

Mask = Bool[Array, "batch height width"]


def class_mask(key: PRNGKeyArray, labels: Labels, classes: int) -> Mask:
    """Eq. 3: the pixels of ceil(n / 2) of the n classes in each image. Void is not a class."""
    member = one_hot(labels, classes)
    present = member.any((2, 3))
    order = jnp.where(present, jax.random.uniform(key, present.shape), 2.0)
    rank = (order[:, :, None] > order[:, None, :]).sum(2)
    chosen = rank < (present.sum(1, keepdims=True) + 1) // 2
    return (member & chosen[:, :, None, None]).any(1)


def cutmix_box(key: PRNGKeyArray, shape: tuple[int, ...]) -> Mask:
    """Yun et al.'s: the image's shape, a uniform area and a uniform centre, cut at the borders."""
    area, *centre = jax.random.uniform(key, (3, shape[0]))
    return _box(jnp.stack(centre) - area**0.5 / 2, area**0.5, shape)


def half_box(key: PRNGKeyArray, shape: tuple[int, ...]) -> Mask:
    """French et al.'s: half the area, in any shape and place that fit in the image."""
    split, *corner = jax.random.uniform(key, (3, shape[0]))
    sides = 0.5 ** jnp.stack([split, 1 - split])
    return _box(jnp.stack(corner) * (1 - sides), sides, shape)


def _box(corner: Array, sides: Array, shape: tuple[int, ...]) -> Mask:
    """`corner` and `sides` broadcast to `[2, batch]`, in shares of the height and the width."""
    places = [(jnp.arange(length) + 0.5) / length for length in shape[1:]]
    rows, columns = (
        (start[:, None] <= place) & (place < stop[:, None])
        for start, stop, place in zip(corner, corner + sides, places)
    )
    return rows[:, :, None] & columns[:, None]


class Layer(NamedTuple):
    """What to paste, and where."""

    mask: Array
    images: Array
    labels: Array


def mix_images(images: Images, layers: Sequence[Layer]) -> Images:
    """Eq. 4. The last layer is on top."""
    for layer in layers:
        images = jnp.where(layer.mask[..., None], layer.images, images)
    return images


def mix_labels(
    labels: Labels, q: Float[Array, ""], layers: Sequence[Layer]
) -> tuple[Labels, PerPixel]:
    """Eq. 5, and the trust in each label: 1 where it was pasted and `q` where it was not."""
    trust = jnp.full(labels.shape, q)
    for layer in layers:
        labels, trust = jnp.where(layer.mask, layer.labels, labels), jnp.where(layer.mask, 1, trust)
    return labels, trust
