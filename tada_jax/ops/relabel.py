"""From source labels to target classes. Equation numbers are Gong et al.'s."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray, UInt8

from tada_jax.ops.losses import Labels, PerPixel
from tada_jax.taxonomy import UNLABELLED


def first_candidate(source: Labels, choices: UInt8[np.ndarray, "256 most"]) -> Labels:
    """Sends every source class to its first candidate. `choices` is `Taxonomy.choices`."""
    return jnp.asarray(choices[:, 0])[source]


def randomise(key: PRNGKeyArray, source: Labels, choices: UInt8[np.ndarray, "256 most"]) -> Labels:
    """Label randomisation (LR, Eq. 1): each pixel draws one of its source class's candidates."""
    counts = jnp.asarray((choices < UNLABELLED).sum(1), jnp.float32)
    drawn = jax.random.uniform(key, source.shape) * counts[source]
    return jnp.asarray(choices)[source, drawn.astype(jnp.int32)]


def relabel(
    source: Labels,
    otherwise: Labels,
    predicted: Labels,
    confidence: PerPixel,
    allowed: Bool[np.ndarray, "256 classes"],
    threshold: float = 0.0,
) -> Labels:
    """Relabelling (RL, Eq. 2): a pixel takes the predicted class if that is a confident candidate.

    `allowed` is `Taxonomy.allowed`. The other pixels keep their label in `otherwise`.
    """
    accepted = jnp.asarray(allowed)[source, predicted] & (confidence > threshold)
    return jnp.where(accepted, predicted, otherwise)


def candidate_sets(
    source: Labels, matrix: Bool[np.ndarray, "sources classes"]
) -> Bool[Array, "batch classes height width"]:
    """Each pixel's row of the candidate matrix. All false where the label is not a class."""
    table = np.pad(matrix, ((0, 256 - len(matrix)), (0, 0))).T
    return jnp.asarray(table)[:, source].swapaxes(0, 1)
