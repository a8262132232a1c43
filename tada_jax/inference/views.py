"""The ways to look at an image more than once: mirrored, at other scales, and window by window."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tada_jax.data.sizes import MAX_INPUT, Size
from tada_jax.errors import UserError
from tada_jax.ops.resize import upsample

OVERLAP = 1 / 3  # of neighbouring windows, at least
SMALLEST = 16

Network = Callable[[Any], jax.Array]  # from a uint8 image to its `[classes, rows, columns]` logits


@dataclasses.dataclass(frozen=True)
class Views:
    """Their probabilities are averaged.

    Attributes:
        flip: Add the mirror image.
        scales: Factors on the size that the network was trained at.
        window: The side of a sliding window, in pixels of the scaled image; 0 for none.
    """

    flip: bool = False
    scales: tuple[float, ...] = (1.0,)
    window: int = 0

    def sizes(self, size: Size) -> list[Size]:
        """The training `size` at each scale. Raises if the views make no sense with it."""
        least, most = SMALLEST / min(size), max(1, math.sqrt(MAX_INPUT / math.prod(size)))
        if not (self.scales and all(least <= scale <= most for scale in self.scales)):
            raise UserError(f"scales must lie between {least:.2f} and {most:.2f} for this run.")
        if self.window and self.window < SMALLEST:
            raise UserError(f"a window must be {SMALLEST} pixels or more, not {self.window}.")
        return [(round(size[0] * scale), round(size[1] * scale)) for scale in self.scales]

    def average(
        self, networks: Sequence[Network], inputs: Sequence[np.ndarray], align_corners: bool
    ) -> jax.Array:
        """The log of the mean probability, at the pixels of the largest of `inputs`."""
        shape, total = max(image.shape[:2] for image in inputs), jnp.zeros(())
        for image, mirrored, network in itertools.product(inputs, range(1 + self.flip), networks):
            image = image[:, ::-1] if mirrored else image
            total = _add_view(total, self._slide(network, image, align_corners), shape, mirrored)
        return jnp.log(total + 1e-30)

    def _slide(self, network: Network, image: np.ndarray, align_corners: bool) -> jax.Array:
        """Each pixel's probabilities, summed over the windows that cover it."""
        shape = image.shape[:2]
        height, width = (min(self.window or side, side) for side in shape)
        total = None
        for top, left in itertools.product(_starts(shape[0], height), _starts(shape[1], width)):
            logits = network(image[top : top + height, left : left + width])
            total = jnp.zeros((len(logits), *shape)) if total is None else total
            total = _add_window(total, logits, (top, left), (height, width), align_corners)
        assert total is not None
        return total


def _starts(length: int, window: int) -> list[int]:
    count = math.ceil((length - window) / (window * (1 - OVERLAP))) + 1
    return np.linspace(0, length - window, count).round().astype(int).tolist()


@functools.partial(jax.jit, static_argnums=(3, 4), donate_argnums=0)
def _add_window(
    total: jax.Array, logits: jax.Array, corner: tuple, shape: tuple[int, int], align_corners: bool
) -> jax.Array:
    new = jax.nn.softmax(upsample(logits[None], shape, align_corners)[0], 0)
    old = jax.lax.dynamic_slice(total, (0, *corner), new.shape)
    return jax.lax.dynamic_update_slice(total, old + new, (0, *corner))


@functools.partial(jax.jit, static_argnums=(2, 3))
def _add_view(
    total: jax.Array, sums: jax.Array, shape: tuple[int, int], mirrored: int
) -> jax.Array:
    mean = (sums / sums.sum(0))[:, :, :: -1 if mirrored else 1]
    return total + (mean if mean.shape[1:] == shape else upsample(mean[None], shape, False)[0])
