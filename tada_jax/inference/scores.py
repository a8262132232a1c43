"""Scores from one confusion matrix over a whole split."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from tada_jax.data import parallel
from tada_jax.data.cache import Entry
from tada_jax.inference.predictor import Predictor, canvas_for
from tada_jax.ops.confusion import confusion
from tada_jax.taxonomy import PADDING, Taxonomy

_confusion = jax.jit(confusion, static_argnums=2)


def confusions(
    predictor: Predictor, images: Sequence[Sequence[Entry]], labels: Sequence[Entry]
) -> Iterator[np.ndarray]:
    """Each image's pixel counts by `[truth, predicted]`, at the size of its `labels`.

    `images` has one list for each of the predictor's scales.
    """

    def load(index: int) -> tuple[list[np.ndarray], np.ndarray, tuple[int, ...]]:
        truth = labels[index].load()
        margins = [(0, full - side) for full, side in zip(canvas_for(truth.shape), truth.shape)]
        inputs = [np.array(entries[index].load()) for entries in images]
        return inputs, np.pad(truth, margins, constant_values=PADDING), truth.shape

    loaded = parallel.ahead(load, range(len(labels)), threads=2)
    counts = (
        _confusion(truth, *predictor.on_canvas(inputs, shape), len(predictor.classes))
        for inputs, truth, shape in parallel.progress(loaded, "evaluate", len(labels))
    )
    return parallel.ahead(np.asarray, counts, threads=1)  # so that the device is never idle


def iou(matrix: np.ndarray, only: Collection[int] | None = None) -> list[float | None]:
    """In percent. None for a class not in `only`, or in neither the labels nor the predictions."""
    hits = np.diag(matrix)
    union = matrix.sum(0) + matrix.sum(1) - hits
    if only is not None:
        union *= np.isin(range(len(matrix)), list(only))
    return [100 * int(hit) / int(whole) if whole else None for hit, whole in zip(hits, union)]


def mean(values: Iterable[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return sum(present) / len(present) if present else None


def scores(
    matrix: np.ndarray,
    taxonomy: Taxonomy,
    means: dict[str, list[int]],
    only: Collection[int] | None = None,
) -> dict[str, Any]:
    each = iou(matrix, only)
    return {
        "miou": mean(each),
        "miou_inconsistent": mean(each[index] for index in taxonomy.inconsistent),
        "means": {title: mean(each[i] for i in indices) for title, indices in means.items()},
        "iou": dict(zip(taxonomy.target, each)),
        "confusion": matrix.tolist(),
    }
