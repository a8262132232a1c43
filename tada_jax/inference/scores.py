"""Scores from one confusion matrix over a whole split."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import cv2
import jax
import numpy as np

from tada_jax.data import parallel
from tada_jax.data.cache import Entry
from tada_jax.inference.predictor import Predictor, canvas_for
from tada_jax.ops.confusion import confusion
from tada_jax.taxonomy import PADDING, Taxonomy

BAND = 0.005  # of an image's diagonal: how near a true outline the boundary score looks

_confusion = jax.jit(confusion, static_argnums=2)


def confusions(
    predictor: Predictor, images: Sequence[Sequence[Entry]], labels: Sequence[Entry]
) -> Iterator[np.ndarray]:
    """Each image's pixel counts by `[truth, predicted]`: of all pixels, and of those near outlines.

    They are at the size of its `labels`. `images` has one list for each of the predictor's scales.
    """

    def load(index: int) -> tuple[list[np.ndarray], list[np.ndarray], tuple[int, ...]]:
        truth = labels[index].load()
        margins = [(0, full - side) for full, side in zip(canvas_for(truth.shape), truth.shape)]
        inputs = [np.array(entries[index].load()) for entries in images]
        both = [np.pad(own, margins, constant_values=PADDING) for own in (truth, _band(truth))]
        return inputs, both, truth.shape

    def counts() -> Iterator[list[jax.Array]]:
        loaded = parallel.ahead(load, range(len(labels)), threads=2)
        for inputs, truths, shape in parallel.progress(loaded, "evaluate", len(labels)):
            (predicted,) = predictor.on_canvas(inputs, shape)
            yield [_confusion(truth, predicted, len(predictor.classes)) for truth in truths]

    return parallel.ahead(np.array, counts(), threads=1)  # so that the device is never idle


def _band(truth: np.ndarray) -> np.ndarray:
    """The labels of only those pixels that have another label nearby."""
    side = 2 * max(1, round(BAND * np.hypot(*truth.shape))) + 1
    varies = cv2.morphologyEx(truth, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8))
    return np.where(varies > 0, truth, np.uint8(PADDING))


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
    each, hits = iou(matrix, only), np.diag(matrix).tolist()

    def hits_among(totals: np.ndarray) -> dict[str, float | None]:
        rows = zip(taxonomy.target, hits, totals.tolist(), each)
        return {k: 100 * hit / n if n and own is not None else None for k, hit, n, own in rows}

    return {
        "miou": mean(each),
        "miou_inconsistent": mean(each[index] for index in taxonomy.inconsistent),
        "means": {title: mean(each[i] for i in indices) for title, indices in means.items()},
        "iou": dict(zip(taxonomy.target, each)),
        "precision": hits_among(matrix.sum(0)),
        "recall": hits_among(matrix.sum(1)),
        "confusion": matrix.tolist(),
    }
