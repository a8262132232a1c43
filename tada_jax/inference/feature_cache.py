"""A frozen backbone's features, kept on disk so that no picture goes through it twice."""

import functools
import hashlib
from pathlib import Path
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from tada_jax.data import arrays
from tada_jax.data.cache import Cache
from tada_jax.data.store import Store
from tada_jax.models import traces
from tada_jax.models.segmenter import Segmenter
from tada_jax.models.variables import Variables

VERSION = 1  # raise it when a backbone's `levels` change
MOST_BYTES = 5 * 10**9  # past it, the features that were used longest ago are dropped


class FeatureCache:
    """Features are found by a digest of the backbone and the pixels.

    It keeps nothing on an accelerator, where computing is quicker than reading, nor if `cache` is
    off.
    """

    def __init__(self, model: Segmenter, variables: Variables, cache: Cache) -> None:
        self._model, self._backbone = model, jax.device_put(_part(variables, "backbone"))
        self._store = None
        if cache.folder and model.compute.platform == "cpu":
            self._store = Store(cache.folder / "features", ".npy", _read, arrays.save, MOST_BYTES)

    def levels(self, image: np.ndarray | jax.Array) -> np.ndarray:
        """`[rows, columns, depth]` float16, for an RGB image from 0 to 255."""

        def compute() -> np.ndarray:
            return np.asarray(_levels(self._model)(self._backbone, image))

        if not self._store:
            return compute()
        digest, pixels = self._digest.copy(), np.ascontiguousarray(image)
        digest.update(f"{pixels.shape} {pixels.dtype}".encode() + pixels.tobytes())
        return self._store.get(digest.hexdigest(), compute)

    def if_kept(self) -> Self | None:
        """Otherwise the whole network in one program is quicker."""
        return self if self._store else None

    def logits(self, variables: Variables, image: np.ndarray | jax.Array) -> jax.Array:
        """What the whole network gives for one image. Only the head of `variables` is used."""
        return _decoder(self._model)(_part(variables, "head"), self.levels(image), image)

    @functools.cached_property
    def _digest(self) -> "hashlib._Hash":
        backbone = self._model.backbone
        digest = hashlib.sha256(f"{VERSION} {type(backbone)} {backbone.compute.dtype}".encode())
        for leaf in jax.tree.leaves(self._backbone):
            digest.update(np.ascontiguousarray(leaf).data)
        return digest


def _read(path: Path) -> np.ndarray:
    return np.array(arrays.load(path))


def _part(variables: Variables, name: str) -> Variables:
    return {kind: {name: tree[name]} for kind, tree in variables.items() if name in tree}


@functools.cache
def _levels(model: Segmenter) -> jax.stages.Wrapped:
    def run(variables: Variables, image: jax.Array) -> jax.Array:
        return model.bind(variables).levels(image[None] / 255.0)[0].astype(jnp.float16)

    return traces.jit(run, model, compiler_options=model.compute.compiler_options)


@functools.cache
def _decoder(model: Segmenter) -> jax.stages.Wrapped:
    def run(variables: Variables, levels: jax.Array, image: jax.Array) -> jax.Array:
        return model.bind(variables).decode(levels[None], image[None] / 255.0)[0]

    return traces.jit(run, model, compiler_options=model.compute.compiler_options)
