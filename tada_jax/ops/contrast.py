"""Pixel-wise contrastive learning: which cells to compare, and the loss."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt8

from tada_jax.ops.losses import mean_over


def sample_cells(
    key: PRNGKeyArray,
    labels: UInt8[Array, "batch cells"],
    wrong: Bool[Array, "batch cells"],
    classes: int,
    samples: int = 1024,
    per_group: int = 100,
) -> tuple[Int[Array, "samples"], Bool[Array, "samples"]]:
    """Samples evenly over the (image, class) groups, half of each from the `wrong` cells.

    Where a group has too few wrong cells it takes more right ones, and the reverse.

    Returns:
        Indices into the flattened cells, and which of them are samples rather than filler.
    """
    batch = len(labels)
    samples = min(samples, labels.size)
    # A bin is the right or the wrong half of a group. Void cells share one last bin.
    bins = 2 * batch * classes
    group = jnp.arange(batch)[:, None] * classes + labels
    cell_bin = jnp.where(labels < classes, 2 * group + wrong, bins).ravel()
    sizes = jnp.bincount(cell_bin, length=bins + 1)
    easy, hard = sizes[:-1].reshape(-1, 2).T

    groups = jnp.maximum((easy + hard > 0).sum(), 1)
    quota = jnp.clip(samples // groups, 1, per_group)
    take_hard = jnp.minimum(hard, jnp.maximum(quota // 2, quota - easy))
    take = jnp.append(jnp.stack([quota - take_hard, take_hard], 1), 0)

    order = jnp.lexsort((jax.random.uniform(key, cell_bin.shape), cell_bin))
    rank = jnp.arange(labels.size) - (sizes.cumsum() - sizes)[cell_bin[order]]
    kept = rank < take[cell_bin[order]]
    return order[jnp.flatnonzero(kept, size=samples)], jnp.arange(samples) < kept.sum()


def contrastive_loss(
    embeddings: Float[Array, "samples depth"],
    labels: UInt8[Array, "samples"],
    valid: Bool[Array, "samples"],
    certainty: Float[Array, "samples"],
    temperature: float = 0.07,
) -> Float[Array, ""]:
    """Eq. 8, which is Eq. 6 when `certainty` is 1. With s_ij = cos(z_i, z_j) / temperature:

        -mean_i mean_{j in P_i} u_i u_j log(e^s_ij / (e^s_ij + sum_{k in N_i} e^s_ik))

    P_i holds the other samples of i's class and N_i those of other classes. A sample with an empty
    P_i serves only as a negative.
    """
    unit = embeddings * jax.lax.rsqrt((embeddings**2).sum(1, keepdims=True) + 1e-12)
    # A cosine is at most 1, so with 1 taken off nothing overflows.
    similarity = (unit @ unit.T - 1) / temperature
    pairs = valid[:, None] & valid & ~jnp.eye(len(labels), dtype=bool)
    same = labels[:, None] == labels
    positive = pairs & same

    negatives = jnp.where(pairs & ~same, jnp.exp(similarity), 0).sum(1, keepdims=True)
    losses = (
        (jnp.log(jnp.exp(similarity) + negatives) - similarity) * certainty[:, None] * certainty
    )
    return mean_over(jax.vmap(mean_over)(losses, positive), positive.any(1))
