"""Losses on probabilities, for pixels whose class is known only to lie in a set."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from tada_jax.ops.losses import PerPixel

Probabilities = Float[Array, "batch classes height width"]
Sets = Bool[Array, "batch classes height width"]


def surprise(p: Probabilities, allowed: Sets) -> PerPixel:
    """-log of the summed probability of the allowed classes, and zero where none is allowed."""
    return -jnp.log(jnp.where(allowed, p, 0).sum(1) + 1e-12) * allowed.any(1)


def dice(p: Probabilities, truth: Sets, known: Sets) -> Float[Array, ""]:
    """The Dice loss over the whole batch, averaged over the classes that occur in it.

    A class counts only at the pixels where its truth is `known`.
    """
    p, truth, pixels = p * known, truth & known, (0, 2, 3)
    overlap = (2 * (p * truth).sum(pixels) + 1) / (p.sum(pixels) + truth.sum(pixels) + 1)
    present = truth.any(pixels)
    return ((1 - overlap) * present).sum() / jnp.maximum(present.sum(), 1)


def balanced(p: Probabilities, power: float) -> Probabilities:
    """Divides each class by a power of its share of the batch, and renormalises.

    Self-training on the result does not let large classes swallow their small neighbours.
    """
    p /= (p.mean((0, 2, 3), keepdims=True) + 0.02 / p.shape[1]) ** power
    return p / p.sum(1, keepdims=True)
