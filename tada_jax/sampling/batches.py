"""Batches of uint8 crops. Each is a function of the seed, the step and its place in the batch."""

import dataclasses
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from tada_jax.data import sizes
from tada_jax.taxonomy import PADDING, UNLABELLED

Load = Callable[[], np.ndarray]

THUMBNAIL = 24  # its side


class Crops(NamedTuple):
    """One stream's part of a batch, as NumPy or JAX arrays."""

    images: Any  # [batch, crop, crop, 3]
    labels: Any  # [batch, crop, crop]: a class, UNLABELLED or PADDING
    focus: Any  # [batch]: the class that the crop was drawn for, or UNLABELLED
    complete: Any  # [batch]: whether every pixel of that class is marked
    thumbnail: (
        Any  # [batch, THUMBNAIL, THUMBNAIL, 3]: pixels from all over the image, for its colours
    )

    @classmethod
    def of(
        cls, images: np.ndarray, labels: np.ndarray | None = None, focus: Any = UNLABELLED
    ) -> "Crops":
        """From uint8 images and labels of your own. Shots have their class as the `focus`."""
        labels = np.full(images.shape[:3], UNLABELLED, np.uint8) if labels is None else labels
        thumbnails = np.stack([_thumbnail(image) for image in images])
        each = np.broadcast_to(focus, len(images)).astype(np.uint8)
        return cls(images, labels, each, np.ones(len(images), bool), thumbnails)

    def marked(self) -> Any:
        """Where a shot shows its class."""
        return self.labels == self.focus[:, None, None]

    def scaled(self) -> "Crops":
        """With colours from 0 to 1."""
        return self._replace(images=self.images / 255.0, thumbnail=self.thumbnail / 255.0)


@dataclasses.dataclass(frozen=True)
class Stream:
    """Where one stream's crops come from, and how they are cut.

    Attributes:
        by_class: The images to draw for each class. If given, the classes take turns.
        aim: Place the crop so that it contains the class it was drawn for.
        complete: For each image, whether all of its class is marked. By default it is.
        flip: Mirror half of the crops.
        zoom: Rescale by a factor between 1 / zoom and zoom.
    """

    images: Sequence[Load]
    labels: Sequence[Load] | None = None
    by_class: Sequence[tuple[int, Sequence[int]]] = ()
    aim: bool = False
    complete: Sequence[bool] = ()
    flip: bool = False
    zoom: float = 1.0

    def draw(self, rng: np.random.Generator, turn: int, side: int) -> Crops:
        """One crop, without the batch axis. `turn` counts this stream's crops since step 0."""
        focus, index = UNLABELLED, int(rng.integers(len(self.images)))
        if self.by_class:
            focus, members = self.by_class[turn % len(self.by_class)]
            index = members[int(rng.integers(len(members)))]
        image = self.images[index]()
        thumbnail = _thumbnail(image)
        labels = (
            self.labels[index]()
            if self.labels
            else np.broadcast_to(np.uint8(UNLABELLED), image.shape[:2])
        )

        scale = self.zoom ** rng.uniform(-1, 1)
        window = round(side / scale)
        slack = np.maximum(np.array(labels.shape) - window, 0)
        corner = rng.integers(slack + 1)
        if self.aim and len(pixels := np.flatnonzero(labels == focus)):
            pixel = np.array(np.unravel_index(rng.choice(pixels), labels.shape))
            corner = np.clip(pixel - rng.integers(window, size=2), 0, slack)
        cut = tuple(slice(start, start + window) for start in corner)
        image, labels = image[cut], labels[cut]
        if window != side:
            height, width = (max(1, round(length * side / window)) for length in labels.shape)
            image = cv2.resize(image, (width, height))
            resize = sizes.resize_marks if self.aim else sizes.resize_labels
            labels = resize(labels, (width, height))
        if self.flip and rng.random() < 0.5:
            image, labels = cv2.flip(image, 1), cv2.flip(labels, 1)
        if labels.shape != (side, side):
            margins = ((0, side - labels.shape[0]), (0, side - labels.shape[1]))
            image = np.pad(image, (*margins, (0, 0)), constant_values=114)
            labels = np.pad(labels, margins, constant_values=PADDING)
        complete = self.complete[index] if self.complete else True
        return Crops(image, labels, np.uint8(focus), complete, thumbnail)


def batch_at(
    streams: Mapping[str, Any],
    seed: int,
    step: int,
    batch: int,
    side: int,
    share: range | None = None,
) -> dict[str, Any]:
    """The batch of one step, or only this host's `share` of it, from anything that can `draw`."""

    def crops(name: str, stream: Any) -> Any:
        turns = [step * batch + place for place in share or range(batch)]
        key = [seed, zlib.crc32(name.encode())]
        drawn = [stream.draw(np.random.default_rng([*key, turn]), turn, side) for turn in turns]
        return type(drawn[0])(*map(np.stack, zip(*drawn)))

    return {name: crops(name, stream) for name, stream in streams.items()}


def _thumbnail(image: np.ndarray) -> np.ndarray:
    """Single pixels rather than means, so that the colours vary as much as the image's do."""
    return sizes.resize_labels(image, (THUMBNAIL, THUMBNAIL))
