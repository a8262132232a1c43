"""From a grid of logits to each pixel's class, at any size and with any number of classes."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt8

from tada_jax.ops.resize import positions

NEGLIGIBLE = 16.0  # a class this far below the best has under a millionth of its probability


def label_map(
    logits: Float[Array, "classes rows columns"],
    size: Int[Array, "2"],
    canvas: tuple[int, int],
    align_corners: bool,
    block: tuple[int, int] | None = None,
    margin: float = NEGLIGIBLE,
) -> tuple[UInt8[Array, "height width"], Float[Array, "height width"]]:
    """The best class of the logits upsampled to `size`, and its probability, in the top left
    corner of a `canvas`.

    `size` may be traced, so one program serves images of many sizes. The work goes class by class,
    so memory does not grow with pixels times classes.

    Args:
        block: Work on parts of this shape, which must divide the canvas. If there are several
            along a side, `size` must be two thirds of that side or more.
        margin: A block skips the classes that stay this far below the best. It changes no label.
    """
    block, classes = block or canvas, len(logits)
    grid, contending = logits.shape[1:], _contending(logits, margin)
    down, across = (
        positions(cells, side, whole, align_corners).reshape(-1, part)
        for cells, side, whole, part in zip(grid, size, canvas, block)
    )
    reach = [
        min(n, math.ceil(1.5 * n * part / whole) + 3) for n, whole, part in zip(grid, canvas, block)
    ]

    def of_block(ys: Array, xs: Array) -> tuple[Array, Array]:
        top, left = (
            jnp.minimum(own[0].astype(int), n - r) for own, n, r in zip((ys, xs), grid, reach)
        )
        wanted = jax.lax.dynamic_slice(contending, (0, top, left), (classes, *reach)).any((1, 2))
        order, ys = jnp.argsort(~wanted), ys - top
        weights = jnp.maximum(1 - jnp.abs(xs - left - jnp.arange(reach[1])[:, None]), 0)

        def visit(turn: Array, so_far: tuple[Array, ...]) -> tuple[Array, ...]:
            (labels, best, log_total), index = so_far, order[turn]
            wide = jax.lax.dynamic_slice(logits, (index, top, left), (1, *reach))[0] @ weights
            above, below = (wide[edge(ys).astype(int)] for edge in (jnp.floor, jnp.ceil))
            plane = above + (below - above) * (ys % 1)[:, None]
            labels = jnp.where(plane > best, index.astype(jnp.uint8), labels)
            return labels, jnp.maximum(best, plane), jnp.logaddexp(log_total, plane)

        nothing = jnp.full(block, -jnp.inf)
        start = jnp.zeros(block, jnp.uint8), nothing, nothing
        labels, best, log_total = jax.lax.fori_loop(0, wanted.sum(), visit, start)
        return labels, jnp.exp(best - log_total)

    both = jax.lax.map(lambda ys: jax.lax.map(functools.partial(of_block, ys), across), down)
    labels, confidence = (blocks.swapaxes(1, 2).reshape(canvas) for blocks in both)
    return labels, confidence


def _contending(logits: Array, margin: float) -> Bool[Array, "classes rows columns"]:
    """Whether a class may come within `margin` of the best, between a cell and the next ones.

    An upsampled logit lies between the least and the greatest of the four that it is made from.
    """
    padded = jnp.pad(logits, ((0, 0), (0, 1), (0, 1)), "edge")
    corners = padded[:, :-1, :-1], padded[:, 1:, :-1], padded[:, :-1, 1:], padded[:, 1:, 1:]
    least, greatest = (functools.reduce(pick, corners) for pick in (jnp.minimum, jnp.maximum))
    return greatest >= least.max(0) - margin
