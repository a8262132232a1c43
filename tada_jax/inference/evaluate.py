"""Scores from one confusion matrix over a whole split."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from tada_jax.data import parallel
from tada_jax.data.cache import Entry
from tada_jax.inference.predictor import Predictor, canvas_for
from tada_jax.ops.confusion import confusion
from tada_jax.taxonomy import PADDING, Taxonomy

_confusion = jax.jit(confusion, static_argnums=2)


def confusion_matrix(
    predictor: Predictor, images: Sequence[Entry], labels: Sequence[Entry]
) -> np.ndarray:
    """Pixel counts by `[truth, predicted]`, at the size of the `labels`."""
    classes = len(predictor.taxonomy.target)

    def load(index: int) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
        truth = labels[index].load()
        margins = [(0, full - side) for full, side in zip(canvas_for(truth.shape), truth.shape)]
        return (
            np.array(images[index].load()),
            np.pad(truth, margins, constant_values=PADDING),
            truth.shape,
        )

    total, pending = np.zeros((classes, classes), np.int64), np.zeros((), np.int64)
    loaded = parallel.ahead(load, range(len(images)), threads=2)
    for image, truth, shape in tqdm(loaded, "evaluate", len(images), delay=1, leave=False):
        counts = _confusion(truth, predictor.on_canvas(image, shape), classes)
        total += np.asarray(pending)  # the image before, so the device is never idle
        pending = counts
    return total + np.asarray(pending)


def scores(matrix: np.ndarray, taxonomy: Taxonomy, means: dict[str, list[int]]) -> dict[str, Any]:
    """IoU in percent. A class in neither the labels nor the predictions is None, and in no mean."""
    hits = np.diag(matrix)
    union = matrix.sum(0) + matrix.sum(1) - hits
    iou = [float(100 * hit / whole) if whole else None for hit, whole in zip(hits, union)]

    def mean(indices: Sequence[int]) -> float | None:
        present = [value for index in indices if (value := iou[index]) is not None]
        return sum(present) / len(present) if present else None

    return {
        "miou": mean(range(len(iou))),
        "miou_inconsistent": mean(taxonomy.inconsistent),
        "means": {title: mean(indices) for title, indices in means.items()},
        "iou": dict(zip(taxonomy.target, iou)),
        "confusion": matrix.tolist(),
    }
