"""Crops of views, each with the features that the backbone gave for the whole view."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tada_jax.sampling.views import View
from tada_jax.taxonomy import UNLABELLED

AIMED = 0.5  # the share of crops that are placed on their class. The others show what it is not.


class FeatureCrops(NamedTuple):
    """One stream's part of a batch, as NumPy or JAX arrays."""

    images: Any  # [batch, crop, crop, 3]
    labels: Any  # [batch, crop, crop]: a class, UNLABELLED or PADDING
    complete: Any  # [batch, target classes]: whether every pixel of the class is marked
    features: Any  # [batch, cells, cells, depth]

    def scaled(self) -> "FeatureCrops":
        """With colours from 0 to 1."""
        return self._replace(images=self.images / 255.0)


class FeatureStream:
    """With `by_class`, the classes in the views' labels take turns."""

    def __init__(self, seen: Sequence[tuple[View, np.ndarray]], by_class: bool) -> None:
        self._seen = seen
        places: dict[int, list[tuple[int, np.ndarray]]] = {}  # each view's cells that show a class
        for index, (view, features) in enumerate(seen if by_class else ()):
            rows, columns, _ = features.shape
            cells = view.labels.reshape(rows, -1, columns, len(view.labels) // rows)
            shown = np.flatnonzero(np.bincount(view.labels.ravel())[:UNLABELLED])
            absent = () if view.complete.all() else np.flatnonzero(view.complete)
            for label in {*shown, *absent}:  # a shot teaches where its class is not, too
                where = np.argwhere((cells == label).any((1, 3)))
                places.setdefault(label, []).append((index, where))
        self._places = [places[label] for label in sorted(places)]

    def draw(self, rng: np.random.Generator, turn: int, side: int) -> FeatureCrops:
        """One crop, without the batch axis. `turn` counts this stream's crops since step 0."""
        index, cell = int(rng.integers(len(self._seen))), None
        if self._places:
            options = self._places[turn % len(self._places)]
            index, cells = options[rng.integers(len(options))]
            cell = cells[rng.integers(len(cells))] if rng.random() < AIMED and len(cells) else None
        view, features = self._seen[index]
        stride = len(view.image) // len(features)
        count = side // stride
        slack = np.array(features.shape[:2]) - count
        corner = rng.integers(slack + 1) if cell is None else cell - rng.integers(count, size=2)
        top, left = np.clip(corner, 0, slack)
        pixels = np.s_[
            top * stride : (top + count) * stride, left * stride : (left + count) * stride
        ]
        cut = features[top : top + count, left : left + count]
        return FeatureCrops(view.image[pixels], view.labels[pixels], view.complete, cut)
