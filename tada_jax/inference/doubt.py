"""Which unlabelled images a model would learn most from."""

import numpy as np


def by_class(labels: np.ndarray, confidence: np.ndarray, classes: int) -> np.ndarray:
    """For each class, the share of the image that is given that class and may well not be."""
    return np.bincount(labels.ravel(), 1 - confidence.ravel(), classes) / labels.size


def shares(doubts: np.ndarray) -> np.ndarray:
    """Of `[images, classes]` doubts, each image's share of each class's."""
    return doubts / np.maximum(doubts.sum(0), 1e-9)


def choose(doubts: np.ndarray, count: int) -> list[int]:
    """From `[images, classes]` doubts, the `count` images that cover them best, in order.

    Every class counts alike, as in the mIoU. The square root makes a class worth less once an
    image that shows it has been chosen, so the images differ.
    """
    own = shares(doubts)
    chosen: list[int] = []
    for _ in range(min(count, len(own))):
        worth = np.sqrt(own + own[chosen].sum(0)).sum(1)
        worth[chosen] = -1
        chosen.append(int(worth.argmax()))
    return chosen
