"""Labels for a whole unlabelled set, one image at a time, as a folder of `.npy` files."""

import functools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from tada_jax.data import arrays, parallel
from tada_jax.data.cache import Entry
from tada_jax.inference.predictor import Predictor
from tada_jax.ops.thresholds import BINS, EDGES, Rule, to_bins
from tada_jax.sampling.batches import Load
from tada_jax.taxonomy import UNLABELLED


def write(predictor: Predictor, images: Sequence[Entry], rule: Rule, folder: Path) -> None:
    """One pass of the network keeps every label and its confidence on disk. A second, over those
    files, drops the labels below the `rule`'s thresholds. The folder then appears by renaming."""
    names, part = predictor.taxonomy.target, folder.with_name(f"{folder.name}.part")
    part.mkdir(parents=True, exist_ok=True)

    def computed() -> Iterator[tuple[int, tuple[jax.Array, ...]]]:
        for index, image in enumerate(parallel.ahead(lambda e: np.array(e.load()), images, 2)):
            shape = image.shape[:2]
            labels, confidence = predictor.on_canvas([image], shape, confidence=True)
            yield index, _binned(labels, confidence, shape, len(names))

    def store(job: tuple[int, tuple[jax.Array, ...]]) -> np.ndarray:
        index, (labels, bins, histogram) = job
        arrays.save(part / f"{index}.npy", np.asarray(labels))
        arrays.save(part / f"{index}.bins", np.asarray(bins))
        return np.asarray(histogram)

    stored = parallel.progress(parallel.ahead(store, computed(), 2), "label", len(images))
    thresholds = np.broadcast_to(rule.thresholds(stored), (len(images), len(names)))

    def thin(index: int) -> np.ndarray:
        labels, bins = (np.array(arrays.load(part / f"{index}.{end}")) for end in ("npy", "bins"))
        kept = bins >= np.searchsorted(EDGES, thresholds[index] - 1e-12)[labels]
        arrays.save(part / f"{index}.npy", np.where(kept, labels, np.uint8(UNLABELLED)))
        (part / f"{index}.bins").unlink()
        return np.bincount(labels[kept], minlength=len(names))

    pixels = sum(parallel.ahead(thin, range(len(images))), np.zeros(len(names), np.int64))
    summary = {
        name: {"threshold": float(threshold), "pixels": int(count)}
        for name, threshold, count in zip(names, thresholds[-1], pixels)
    }
    (part / "summary.json").write_text(json.dumps(summary, indent=1))
    part.rename(folder)


def loaders(folder: Path, count: int) -> list[Load]:
    return [functools.partial(arrays.load, folder / f"{i}.npy") for i in range(count)]


@functools.partial(jax.jit, static_argnums=(2, 3))
def _binned(
    labels: jax.Array, confidence: jax.Array, shape: tuple[int, int], classes: int
) -> tuple[jax.Array, ...]:
    """The labels, their bins of confidence, and the `[classes, BINS]` histogram."""
    labels, bins = labels[: shape[0], : shape[1]], to_bins(confidence[: shape[0], : shape[1]])
    return labels, bins, jnp.zeros((classes, BINS), jnp.int32).at[labels, bins].add(1)
