"""A network: a backbone and a head."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from tada_jax.models.base import Backbone, Features, Head
from tada_jax.models.compute import Compute

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


class ModelOutput(NamedTuple):
    """A network's output, on its own grids."""

    features: jax.Array  # [batch, rows, columns, depth], from the backbone
    logits: jax.Array  # [batch, classes, rows, columns], float32; the grid may be finer
    auxiliary: tuple[jax.Array, ...] = ()  # the logits of a head that only training uses


class Segmenter(nn.Module):
    """Its variables are grouped under the names of its parts.

    Attributes:
        second: An auxiliary head, on the backbone's last stage but one.
        frozen: Train none of the backbone.
        fix_statistics: Use the running statistics in training too.
        tile: Prediction cuts an image of more than `tile` squared pixels into tiles; 0 for never.
    """

    backbone: Backbone
    head: Head
    second: Head | None = None
    frozen: bool = False
    fix_statistics: bool = False
    tile: int = 0

    def __call__(self, images: jax.Array, groups: int | None = None) -> ModelOutput:
        """Segments `[batch, height, width, 3]` images in [0, 1].

        Training passes `groups`: image i then shares batch statistics with the images of the same
        i % groups, so several passes run as one. Without it, running statistics are used.
        """
        images = self._fit(images)
        features = self.backbone(self._standardise(images), None if self.fix_statistics else groups)
        logits = self.head(features, images).fine
        if self.second is None:
            return ModelOutput(features.last, logits)
        auxiliary = self.second(features._replace(last=features.earlier), images).fine
        return ModelOutput(features.last, logits, (auxiliary,))

    def levels(self, images: jax.Array) -> jax.Array:
        """The backbone's `Features.levels`."""
        return self.backbone(self._standardise(self._fit(images)), None).levels

    def decode(self, levels: jax.Array, images: jax.Array) -> jax.Array:
        """The logits of a head that reads nothing of the backbone but its `levels`."""
        return self.head(Features(levels, levels, levels), self._fit(images)).fine

    def _fit(self, images: jax.Array) -> jax.Array:
        size = map(self.backbone.side_for, images.shape[1:3])
        return jax.image.resize(images, (len(images), *size, 3), "linear", antialias=False)

    def _standardise(self, images: jax.Array) -> jax.Array:
        scaled = (images - jnp.array(IMAGENET_MEAN)) / jnp.array(IMAGENET_DEVIATION)
        return scaled.astype(self.compute.dtype)

    @property
    def classes(self) -> int:
        return self.head.classes

    @property
    def compute(self) -> Compute:
        return self.backbone.compute

    @property
    def align_corners(self) -> bool:
        return self.head.align_corners

    @property
    def heads(self) -> int:
        """With the auxiliary one, if there is one."""
        return 1 + (self.second is not None)

    @nn.nowrap
    def is_frozen(self, path: tuple[str, ...]) -> bool:
        """Whether training leaves the parameter at `path` as it is."""
        return path[0] == "backbone" and (self.frozen or self.backbone.is_frozen(path[1:]))

    @nn.nowrap
    def computing(self, compute: Compute) -> "Segmenter":
        """The same network, for another device or precision."""
        backbone, head = self.backbone.clone(compute=compute), self.head.clone(compute=compute)
        return self.clone(
            backbone=backbone, head=head, second=self.second and self.second.clone(compute=compute)
        )
