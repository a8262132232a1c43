"""Views: the pictures that a frozen backbone looks at once, so that training can reuse them.

Target images are seen whole, or tile by tile, just as in prediction. The source is seen through
small windows, because many different images teach more than a few whole ones.
"""

import dataclasses
import functools
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from tada_jax.data import parallel, sizes, tiles
from tada_jax.data.assets import Asset
from tada_jax.data.cache import Cache, Entry
from tada_jax.data.examples import Example, evenly
from tada_jax.data.sizes import Size
from tada_jax.sampling.streams import Sampling
from tada_jax.task.inventory import Inventory
from tada_jax.task.shots import Shot
from tada_jax.task.task_file import Task
from tada_jax.taxonomy import PADDING, UNLABELLED

SHARES = {"shots": 0.5, "source": 0.25, "target": 0.25}  # of the cells
MOST_SHOT_VIEWS = 4  # times their share, where that is too little for one view of each image
SOURCE_WINDOW = 20  # cells
SOURCE_POOL = 2000  # images among which the windows are chosen


class View(NamedTuple):
    image: np.ndarray  # its sides are whole numbers of cells
    labels: np.ndarray  # a class, UNLABELLED, or PADDING where a pixel is to be left out
    complete: np.ndarray  # [target classes]: whether every pixel of the class is marked
    shown: np.ndarray | None = None  # what the backbone gets, if not `image`


class Order(NamedTuple):
    """A view that is yet to be cut."""

    image: Entry
    labels: Sequence[Entry]  # laid over each other
    focus: int  # the class that the window must show, or UNLABELLED
    repeat: int  # how many views of this image came before
    complete: np.ndarray
    whole: bool = False

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        """The image and its labels, at the working size."""
        image = self.image.load()
        marks = [entry.load() for entry in self.labels]
        return image, functools.reduce(
            np.minimum, marks or [np.full(image.shape[:2], UNLABELLED, np.uint8)]
        )

    def view(self, image: np.ndarray, labels: np.ndarray, size: Size) -> View:
        """Of these parts of what `load` gave."""
        labels = sizes.resize_marks(labels, size)
        if self.whole:  # what a full mask leaves out is unknown, where a shot's is not its class
            labels[labels == UNLABELLED] = PADDING
        return View(sizes.resize_image(image, size), labels, self.complete)


@dataclasses.dataclass(frozen=True)
class Viewer:
    """Chooses and cuts the views of each stream, as a function of the seed.

    Attributes:
        cells: How many all streams hold together. It sets the time and memory that they take.
        stride, tile, crop: The sides of a cell, of the largest square tile and of a training crop.
    """

    task: Task
    inventory: Inventory
    cache: Cache
    sampling: Sampling
    cells: int
    stride: int
    tile: int
    crop: int
    seed: int

    def views(self, stream: str) -> tuple[int, Iterator[View]]:
        """How many there are, and the views."""
        key = [self.seed, zlib.crc32(stream.encode())]
        choose: dict[str, Callable[[np.random.Generator, float], list[Order]]]
        choose = {"shots": self._shots, "source": self._source, "target": self._target}
        orders = choose[stream](np.random.default_rng(key), SHARES[stream] * self.cells)
        self.cache.build([entry for order in orders for entry in (order.image, *order.labels)])

        def cut(index: int) -> View:
            rng = np.random.default_rng([*key, index + 1])
            return self._cut(orders[index], rng, small=stream == "source")

        return len(orders), parallel.ahead(cut, range(len(orders)))

    def _shots(self, rng: np.random.Generator, cells: float) -> list[Order]:
        """The shots of one image share its views. The classes take turns."""
        of_class: dict[int, list] = {}
        for shot in self.inventory.shots:
            of_class.setdefault(shot.focus, []).append(shot)
        ranked = [pair for own in of_class.values() for pair in enumerate(rng.permutation(own))]
        queue: list[Shot] = [shot for _, shot in sorted(ranked, key=lambda pair: pair[0])]
        if not self._is_tiled:  # then one view shows all of an image's classes
            firsts = {shot.example.image: shot for shot in reversed(queue)}
            queue = [shot for shot in queue if firsts[shot.example.image] is shot]
        affordable = self._count(cells)
        count = min(max(affordable, len(queue)), MOST_SHOT_VIEWS * affordable)
        return [
            self._of_shot(queue[turn % len(queue)], turn // len(queue)) for turn in range(count)
        ]

    def _of_shot(self, shot: Shot, repeat: int) -> Order:
        """With the marks of all the shots in its image."""
        size, together = self.sampling.target_size, self._shots_by_image[shot.example.image]
        complete = self._none_complete
        complete[[own.focus for own in together if own.is_complete]] = True
        (image,) = self.cache.images([shot.example], size)
        declared = list(dict.fromkeys(own.declared for own in together))
        labels = self.cache.labels(declared, size, keep_marks=True)
        return Order(image, labels, shot.focus, repeat, complete | shot.whole, shot.whole)

    @functools.cached_property
    def _shots_by_image(self) -> dict[Asset, list[Shot]]:
        found: dict[Asset, list[Shot]] = {}
        for shot in self.inventory.shots:
            found.setdefault(shot.example.image, []).append(shot)
        return found

    def _source(self, rng: np.random.Generator, cells: float) -> list[Order]:
        """The classes take turns, each drawing images by how much of it they show."""
        matrix, size, pool = (
            self.task.taxonomy.matrix,
            self.sampling.source_size,
            self.inventory.source,
        )
        pool = evenly(pool, SOURCE_POOL)
        counts = self.cache.counts(pool, len(matrix)) * matrix.any(1)
        present, orders = np.flatnonzero(counts.any(0)), []
        for turn in range(max(len(present), round(cells / SOURCE_WINDOW**2))):
            focus = int(present[turn % len(present)]) if len(present) else UNLABELLED
            shares = counts[:, focus] / counts[:, focus].sum() if len(present) else None
            chosen = [pool[rng.choice(len(pool), p=shares)]]
            (image,), labels = self.cache.images(chosen, size), self.cache.labels(chosen, size)
            orders += [Order(image, labels, focus, int(rng.integers(1, 3)), self._none_complete)]
        return orders

    def _target(self, rng: np.random.Generator, cells: float) -> list[Order]:
        """Images without a shot come first."""
        seen = self._shots_by_image
        pool: list[Example] = [
            self.inventory.target[i] for i in rng.permutation(len(self.inventory.target))
        ]
        pool = sorted(pool, key=lambda example: example.image in seen)[
            : (count := self._count(cells))
        ]
        images = self.cache.images(pool, self.sampling.target_size)
        return [
            Order(images[turn % len(pool)], (), UNLABELLED, turn // len(pool), self._none_complete)
            for turn in range(count)
        ]

    def _cut(self, order: Order, rng: np.random.Generator, small: bool) -> View:
        """An image's first view is at the working scale. Later ones are zoomed, and every other
        one is mirrored."""
        image, labels = order.load()
        shape = np.array(labels.shape)
        grid = (
            (SOURCE_WINDOW,) * 2 if small else tiles.tile_shape(image.shape, self.tile, self.stride)
        )
        size = np.maximum(np.array(grid) * self.stride, self.crop)
        zoom, least = self.sampling.zoom if order.repeat else 1, (size / shape).max()
        scale = np.exp(rng.uniform(*np.log([max(least, 1 / zoom), max(least, zoom)])))
        window = np.minimum(np.ceil(size / scale).astype(int), shape)
        if not (order.repeat or self._is_tiled) and (size > self.crop).all():
            window = shape  # within half a cell of `size`, and no border is lost

        corner = rng.integers(shape - window + 1)
        if order.focus != UNLABELLED and len(pixels := np.flatnonzero(labels == order.focus)):
            pixel = np.array(np.unravel_index(rng.choice(pixels), labels.shape))
            corner = np.clip(pixel - rng.integers(window), 0, shape - window)
        cut = tuple(slice(start, start + length) for start, length in zip(corner, window))
        height, width = size.tolist()
        view = order.view(image[cut], labels[cut], (width, height))
        if self.sampling.flip and order.repeat % 2:
            return view._replace(image=cv2.flip(view.image, 1), labels=cv2.flip(view.labels, 1))
        return view

    def _count(self, cells: float) -> int:
        rows, columns = tiles.tile_shape(self.sampling.target_size[::-1], self.tile, self.stride)
        return max(1, round(cells / max(rows * columns, SOURCE_WINDOW**2)))

    @property
    def _is_tiled(self) -> bool:
        shape = self.sampling.target_size[::-1]
        return tiles.tile_shape(shape, self.tile, self.stride) != tiles.tile_shape(
            shape, 0, self.stride
        )

    @property
    def _none_complete(self) -> np.ndarray:
        return np.zeros(len(self.task.taxonomy.target), bool)
