"""Per-pixel losses, and the teacher's verdict on a pixel."""

import jax.numpy as jnp
from jax.nn import log_softmax, logsumexp
from jax.scipy.special import xlogy
from jaxtyping import Array, Bool, Float, UInt8

Logits = Float[Array, "batch classes height width"]
Labels = UInt8[Array, "batch height width"]
PerPixel = Float[Array, "batch height width"]


def one_hot(labels: Labels, classes: int) -> Bool[Array, "batch classes height width"]:
    """All false where the label is not a class."""
    return labels[:, None] == jnp.arange(classes, dtype=labels.dtype)[:, None, None]


def cross_entropy(logits: Logits, labels: Labels) -> PerPixel:
    """-log p(label), and zero where the label is not a class."""
    classes = logits.shape[1]
    picked = jnp.where(one_hot(labels, classes), logits, 0).sum(1)
    return jnp.where(labels < classes, logsumexp(logits, 1) - picked, 0)


def set_loss(logits: Logits, allowed: Bool[Array, "batch classes height width"]) -> PerPixel:
    """-log of the summed probability of the allowed classes, and zero where none is allowed."""
    inside = logsumexp(jnp.where(allowed, logits, -1e9), 1)
    return jnp.where(allowed.any(1), logsumexp(logits, 1) - inside, 0)


def entropy(logits: Logits) -> PerPixel:
    log_p = log_softmax(logits, 1)
    return -(jnp.exp(log_p) * log_p).sum(1)


def divergence(wanted: Float[Array, "batch classes height width"], logits: Logits) -> PerPixel:
    """KL(wanted || p), where `wanted` holds probabilities."""
    return (xlogy(wanted, wanted) - wanted * log_softmax(logits, 1)).sum(1)


def mean_over(values: Float[Array, "*shape"], mask: Bool[Array, "*shape"]) -> Float[Array, ""]:
    """The mean where `mask` holds, and zero if it holds nowhere."""
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(dtype=values.dtype), 1)


def mean_cross_entropy(logits: Logits, labels: Labels) -> Float[Array, ""]:
    """Cross-entropy averaged over the labelled pixels."""
    return mean_over(cross_entropy(logits, labels), labels < logits.shape[1])


def top_class(logits: Logits) -> tuple[Labels, PerPixel]:
    """The likeliest class and its probability."""
    return logits.argmax(1).astype(jnp.uint8), jnp.exp(logits.max(1) - logsumexp(logits, 1))
