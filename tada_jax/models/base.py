"""What a backbone and a head must offer. A cell is one place in a grid that lies on the image."""

import abc
from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax

from tada_jax.models.compute import Compute


class Features(NamedTuple):
    """A backbone's `[batch, rows, columns, depth]` outputs. XLA drops those that no head reads."""

    last: jax.Array
    earlier: jax.Array  # of the stage before the last, for an auxiliary head
    levels: jax.Array  # several stages, joined along the depth


class Logits(NamedTuple):
    """A head's float32 `[batch, classes, rows, columns]` outputs."""

    fine: jax.Array  # the prediction
    coarse: jax.Array  # on the backbone's grid, before any refining


class Backbone(nn.Module, abc.ABC):
    compute: Compute

    # Regular expressions that turn a PyTorch checkpoint's names into ours, in turn.
    renames: ClassVar[tuple[tuple[str, str], ...]]
    unused: ClassVar[str]  # matches the checkpoint's names that we have no use for
    # How its pretrained weights like to be fine-tuned: AdamW's rate, and `model.frozen_share`.
    fine_tuning_rate: ClassVar[float]
    usual_frozen_share: ClassVar[float] = 0.0

    @abc.abstractmethod
    def __call__(self, images: jax.Array, groups: int | None) -> Features:
        """Takes standardised images. `Segmenter` explains `groups`."""

    @property
    @abc.abstractmethod
    def stride(self) -> int:
        """The side of a cell, in pixels."""

    @property
    @abc.abstractmethod
    def depth(self) -> int:
        """Of `Features.last`."""

    @property
    @abc.abstractmethod
    def level_weights(self) -> tuple[float, ...]:
        """For each channel of `Features.levels`, how much a head should lean on it."""

    @abc.abstractmethod
    def is_frozen(self, path: tuple[str, ...]) -> bool:
        """Whether fine-tuning leaves the parameter at `path` as it is."""

    def side_for(self, side: int) -> int:
        """The nearest height or width that it takes."""
        return side


class Head(nn.Module, abc.ABC):
    classes: int
    compute: Compute

    align_corners: ClassVar[bool] = False  # whether the outer cells' centres are the outer pixels

    @abc.abstractmethod
    def __call__(self, features: Features, images: jax.Array) -> Logits:
        """`images` are in [0, 1], at the size that the backbone saw."""
