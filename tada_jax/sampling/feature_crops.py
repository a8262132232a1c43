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
        self.views = [FeatureCrops(v.image, v.labels, v.complete, own) for v, own in seen]
        self.stride = len(self.views[0].images) // len(self.views[0].features)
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

    def place(self, rng: np.random.Generator, turn: int, side: int) -> tuple[int, int, int]:
        """A crop's view, and its top and left in cells. `turn` counts the crops since step 0."""
        index, cell = int(rng.integers(len(self.views))), None
        if self._places:
            options = self._places[turn % len(self._places)]
            index, cells = options[rng.integers(len(options))]
            cell = cells[rng.integers(len(cells))] if rng.random() < AIMED and len(cells) else None
        count = side // self.stride

        def start(axis: int) -> int:
            slack = self.views[index].features.shape[axis] - count
            if cell is None:
                return rng.integers(slack + 1)
            return min(max(cell[axis] - rng.integers(count), 0), slack)

        return index, start(0), start(1)

    def draw(self, rng: np.random.Generator, turn: int, side: int) -> FeatureCrops:
        """The crop at that `place`, without the batch axis."""
        index, top, left = self.place(rng, turn, side)
        view, stride, count = self.views[index], self.stride, side // self.stride
        pixels = np.s_[
            top * stride : (top + count) * stride, left * stride : (left + count) * stride
        ]
        cut = view.features[top : top + count, left : left + count]
        return FeatureCrops(view.images[pixels], view.labels[pixels], view.complete, cut)
