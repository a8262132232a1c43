"""What a shot says: its marked pixels are its class, and its other pixels are not."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, UInt8

from tada_jax.ops.losses import Labels, Logits, cross_entropy, mean_over, set_loss
from tada_jax.taxonomy import PADDING, UNLABELLED

Scalar = Float[Array, ""]

SMALLEST = 0.01  # marked pixels count as at least this share of a crop, so a speck cannot dominate


def shot_losses(
    logits: Logits, labels: Labels, focus: UInt8[Array, "batch"], complete: Bool[Array, "batch"]
) -> tuple[Scalar, Scalar, Scalar]:
    """Three losses on crops drawn for class c = `focus`, whose probability is p.

    Returns:
        marked: Cross-entropy, averaged over each crop's labelled pixels and then over the crops.
        unmarked: -log(1 - p) on the unlabelled pixels, averaged over all pixels.
        dice: 1 - (2 sum(p on c) + 1) / (sum(p) + pixels of c + 1), averaged over the crops.

    The last two need every instance of c to be marked, so they leave out crops not `complete`.
    """
    classes, inside = logits.shape[1], labels != PADDING
    labelled = jnp.maximum((labels < classes).sum((1, 2)), SMALLEST * labels[0].size)
    marked = (cross_entropy(logits, labels).sum((1, 2)) / labelled).mean()

    others = (jnp.arange(classes) != focus[:, None])[:, :, None, None]
    not_focus = set_loss(logits, jnp.broadcast_to(others, logits.shape))  # -log(1 - p)
    ruled_out = (labels == UNLABELLED) & complete[:, None, None]
    unmarked = mean_over(not_focus * ruled_out, inside)

    p, truth = -jnp.expm1(-not_focus) * inside, labels == focus[:, None, None]
    overlap = (2 * (p * truth).sum((1, 2)) + 1) / (p.sum((1, 2)) + truth.sum((1, 2)) + 1)
    return marked, unmarked, ((1 - overlap) * complete).mean()
