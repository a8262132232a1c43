"""Which pseudo-labels to keep: a threshold for each class, from histograms of confidence."""

import dataclasses
from collections.abc import Iterable
from typing import Protocol

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt16

# Most confidences lie near 1, so the bins are even in log(1 - p). 0.9 is the edge of one.
PER_DECADE = 256
BINS = 8 * PER_DECADE
EDGES = 1 - 10 ** (-np.arange(BINS) / PER_DECADE)  # the lowest confidence in each bin


def to_bins(confidence: Float[Array, "*shape"]) -> UInt16[Array, "*shape"]:
    return jnp.clip(-PER_DECADE * jnp.log10(1 - confidence), 0, BINS - 1).astype(jnp.uint16)


def keeping(histogram: np.ndarray, share: float | np.ndarray) -> np.ndarray:
    """For each class of a `[classes, BINS]` histogram, the highest edge that keeps that share."""
    from_here_up = histogram[:, ::-1].cumsum(1)[:, ::-1]
    return EDGES[(from_here_up >= (share * from_here_up[:, 0])[:, None]).sum(1) - 1]


class Rule(Protocol):
    def thresholds(self, histograms: Iterable[np.ndarray]) -> np.ndarray:
        """`[images, classes]` thresholds, or one row for all, from each image's histogram."""


@dataclasses.dataclass(frozen=True)
class ClassBalanced:
    """Keeps the most confident `share` of each class over the set, and all from `enough` up."""

    share: float
    enough: float = 1.0

    def thresholds(self, histograms: Iterable[np.ndarray]) -> np.ndarray:
        total = sum(histograms, np.zeros((1, BINS), np.int64))
        return np.minimum(keeping(total, self.share), self.enough)[None]


@dataclasses.dataclass(frozen=True)
class InstanceAdaptive:
    """IAST's: theta moves a tenth of the way to each image's 1 - alpha theta^8 quantile."""

    alpha: float

    def thresholds(self, histograms: Iterable[np.ndarray]) -> np.ndarray:
        theta, rows = np.array(0.9), []
        for histogram in histograms:
            psi = np.where(histogram.any(1), keeping(histogram, self.alpha * theta**8), theta)
            rows.append(theta := 0.9 * theta + 0.1 * psi)
        return np.array(rows)
