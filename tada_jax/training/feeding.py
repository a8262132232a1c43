"""Brings each step's batch to the devices."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tada_jax.methods.base import Batch
from tada_jax.run.devices import Layout
from tada_jax.sampling.batches import batch_at
from tada_jax.sampling.feature_crops import FeatureCrops, FeatureStream

MOST_HELD = 0.5  # the share of an accelerator's memory that the views may take

Feed = Callable[[int], Batch]  # from the step


def from_host(streams: Mapping[str, Any], layout: Layout, seed: int, size: int, side: int) -> Feed:
    return lambda step: layout.shard(batch_at(streams, seed, step, size, side, layout.share))


def fits_on_device(streams: Mapping[str, FeatureStream]) -> bool:
    """Never on a CPU, where the views are at hand anyway."""
    room = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0)
    views = [stream.views for stream in streams.values()]
    return sum(part.nbytes for part in jax.tree.leaves(views)) < MOST_HELD * room


def from_device(
    streams: Mapping[str, FeatureStream], layout: Layout, seed: int, size: int, side: int
) -> Feed:
    """The same batches, cut on the devices from their own copy of the views.

    A batch has over ten megabytes of features, which the host would have to copy and send.
    """
    held = {name: _stack(stream.views, layout) for name, stream in streams.items()}
    placers = {name: _Placer(stream) for name, stream in streams.items()}
    places = from_host(placers, layout, seed, size, side)
    stride = next(iter(streams.values())).stride

    def cut(views: FeatureCrops, place: jax.Array) -> FeatureCrops:
        def window(stacked: jax.Array, cell: int) -> jax.Array:
            corner = place[0], *place[1:] * cell, *[0] * (stacked.ndim - 3)
            shape = 1, *[side // stride * cell] * 2, *stacked.shape[3:]
            return jax.lax.dynamic_slice(stacked, corner, shape)[0]

        images, labels = window(views.images, stride), window(views.labels, stride)
        return FeatureCrops(images, labels, views.complete[place[0]], window(views.features, 1))

    @functools.partial(jax.jit, out_shardings=layout.sliced)
    def cut_all(held: Batch, places: Batch) -> Batch:
        return {name: jax.vmap(cut, (None, 0))(held[name], *places[name]) for name in held}

    return lambda step: cut_all(held, places(step))


class _Place(NamedTuple):
    view_top_left: np.ndarray


class _Placer(NamedTuple):
    stream: FeatureStream

    def draw(self, rng: np.random.Generator, turn: int, side: int) -> _Place:
        return _Place(np.array(self.stream.place(rng, turn, side), np.int32))


def _stack(views: list[FeatureCrops], layout: Layout) -> FeatureCrops:
    """Padded to the largest. They go in one by one, so that no memory holds all of them twice."""

    def room(*parts: np.ndarray) -> jax.Array:
        shape = len(parts), *np.max([part.shape for part in parts], 0).tolist()
        return jnp.zeros(shape, parts[0].dtype, device=layout.whole)

    stacked = jax.tree.map(room, *views)
    for index, view in enumerate(views):
        stacked = jax.block_until_ready(_put(stacked, index, view))
    return stacked


@functools.partial(jax.jit, donate_argnums=0)
def _put(stacked: FeatureCrops, index: int, view: FeatureCrops) -> FeatureCrops:
    def put(whole: jax.Array, part: jax.Array) -> jax.Array:
        return jax.lax.dynamic_update_slice(whole, part[None], (index, *[0] * part.ndim))

    return jax.tree.map(put, stacked, view)
