"""What every kind of annotation offers."""

import abc
import dataclasses

import numpy as np

from tada_jax.data import sizes
from tada_jax.data.assets import Asset
from tada_jax.data.contents import Content
from tada_jax.data.sizes import Size
from tada_jax.taxonomy import PADDING, UNLABELLED


@dataclasses.dataclass(frozen=True, slots=True)
class Annotation(abc.ABC):
    """The labels of one image.

    Attributes:
        table: If given, what each class becomes. Those past its end become UNLABELLED.
        incomplete: The classes that may also be where nothing is marked.
    """

    file: Asset
    table: tuple[int, ...] | None = dataclasses.field(default=None, kw_only=True)
    incomplete: frozenset[int] = dataclasses.field(default=frozenset(), kw_only=True)

    @property
    def place(self) -> str:
        """Unique among annotations, and what messages call it."""
        return self.file.place

    @property
    @abc.abstractmethod
    def key(self) -> str:
        """With `place` and `stamp`, it is equal only for annotations that draw the same."""

    @property
    def meaning(self) -> tuple[object, ...]:
        """What decides its classes, beyond its `content` and its data set's label values."""
        return ()

    def stamp(self) -> str:
        return self.file.stamp()

    @abc.abstractmethod
    def content(self) -> Content: ...

    @abc.abstractmethod
    def rasterise(self, image: Asset) -> np.ndarray:
        """Class indices at its own size, before the `table`. It raises if `image` does not fit."""

    def draw(self, image: Asset, size: Size | None = None, keep_marks: bool = False) -> np.ndarray:
        """`[height, width]` uint8 class indices, UNLABELLED where there is none.

        With `keep_marks`, no speck or hairline is lost on the way to a smaller `size`.
        """
        labels = self.rasterise(image)
        if self.table is not None:
            rest = [UNLABELLED] * (PADDING - len(self.table))
            labels = np.array([*self.table, *rest, PADDING], np.uint8)[labels]
        resize = sizes.resize_marks if keep_marks else sizes.resize_labels
        return resize(labels, size) if size else labels
