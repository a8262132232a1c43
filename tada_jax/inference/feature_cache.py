"""A frozen backbone's features, kept on disk so that no picture goes through it twice."""

import contextlib
import functools
import hashlib
import os
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from tada_jax.data import arrays
from tada_jax.data.cache import Cache
from tada_jax.models.segmenter import Segmenter
from tada_jax.models.variables import Variables

VERSION = 1  # raise it when a backbone's `levels` change
MOST_BYTES = 5 * 10**9  # past it, the features that were used longest ago are dropped
OURS = re.compile(r"[0-9a-f]{32}\.npy|\.[0-9a-f]{32}\.part")  # the folder may hold a user's files


class FeatureCache:
    """A file is named by a digest of the backbone and the pixels, so none is ever out of date.

    It keeps nothing on an accelerator, where computing is quicker than reading, nor if `cache` is
    off. A disk that is full or read-only only makes it slower.
    """

    def __init__(self, model: Segmenter, variables: Variables, cache: Cache) -> None:
        self._model, self._backbone = model, jax.device_put(_part(variables, "backbone"))
        on_cpu = model.compute.platform == "cpu"
        self.folder = cache.folder / "features" if cache.folder and on_cpu else None
        self._room = 0  # bytes that may be written before the folder is measured again

    def levels(self, image: np.ndarray | jax.Array) -> np.ndarray:
        """`[rows, columns, depth]` float16, for an RGB image from 0 to 255."""
        if not self.folder:
            return np.asarray(_levels(self._model)(self._backbone, image))
        digest, image = self._digest.copy(), np.ascontiguousarray(image)
        digest.update(f"{image.shape} {image.dtype}".encode() + image.tobytes())
        path = self.folder / f"{digest.hexdigest()[:32]}.npy"
        with contextlib.suppress(OSError, ValueError):  # missing, or cut short
            levels = np.array(arrays.load(path))
            with contextlib.suppress(OSError):
                os.utime(path)
            return levels
        levels = np.asarray(_levels(self._model)(self._backbone, image))
        with contextlib.suppress(OSError):
            self._make_room(self.folder, levels.nbytes)
            arrays.save(path, levels)
        return levels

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

    def _make_room(self, folder: Path, needed: int) -> None:
        if self._room < needed:
            folder.mkdir(parents=True, exist_ok=True)
            files = [
                (entry.stat(), entry.path)
                for entry in os.scandir(folder)
                if OURS.fullmatch(entry.name)
            ]
            self._room = MOST_BYTES - sum(stat.st_size for stat, _ in files)
            for stat, path in sorted(files, key=lambda file: file[0].st_mtime):
                if self._room >= max(needed, MOST_BYTES // 10):
                    break
                Path(path).unlink(missing_ok=True)
                self._room += stat.st_size
        self._room -= needed


def _part(variables: Variables, name: str) -> Variables:
    return {kind: {name: tree[name]} for kind, tree in variables.items() if name in tree}


@functools.cache
def _levels(model: Segmenter) -> jax.stages.Wrapped:
    def run(variables: Variables, image: jax.Array) -> jax.Array:
        return model.bind(variables).levels(image[None] / 255.0)[0].astype(jnp.float16)

    return jax.jit(run, compiler_options=model.compute.compiler_options)


@functools.cache
def _decoder(model: Segmenter) -> jax.stages.Wrapped:
    def run(variables: Variables, levels: jax.Array, image: jax.Array) -> jax.Array:
        return model.bind(variables).decode(levels[None], image[None] / 255.0)[0]

    return jax.jit(run, compiler_options=model.compute.compiler_options)
