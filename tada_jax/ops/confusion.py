"""The confusion matrix."""

import jax.numpy as jnp
from jaxtyping import Array, Int, UInt8

# Most pixels land on a few entries. Counting in separate lanes keeps a GPU's threads from
# queueing on them.
LANES = 64


def confusion(
    truth: UInt8[Array, "height width"], predicted: UInt8[Array, "height width"], classes: int
) -> Int[Array, "classes classes"]:
    """Pixel counts by `[truth, predicted]`. Pixels whose truth is not a class are left out."""
    entry = truth.astype(jnp.int32) * classes + predicted
    lane = jnp.arange(truth.shape[1]) % LANES
    counts = jnp.zeros((classes * classes, LANES), jnp.int32).at[entry, lane].add(1, mode="drop")
    return counts.sum(1).reshape(classes, classes)
