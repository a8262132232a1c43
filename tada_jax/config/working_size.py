"""The size at which to work on a task's images. It follows how thin the shots' classes are."""

import math

import numpy as np

from tada_jax.data.examples import Example, evenly
from tada_jax.data.sizes import MAX_PIXELS, Size
from tada_jax.task.shots import Shot

THICKNESS = 12  # pixels that the thinner classes should be across: nearly a patch of DINOv2's
LEAST = 137_000  # pixels. Smaller images are enlarged, so that an object covers several patches.
MOST_ENLARGED = 1_200_000  # pixels, and at most this factor on each side:
ENLARGEMENT = 1.5
MOST_LOGITS = 500_000_000  # pixels times classes. Prediction holds a byte for each.
MEASURED = 8  # shots of each class


def typical_size(examples: list[Example]) -> tuple[float, float]:
    """The median aspect ratio and the median area of a few images."""
    sizes = np.array([example.image.size() for example in evenly(examples, 32)])
    aspects = np.sort(sizes[:, 0] / sizes[:, 1])
    return aspects[len(aspects) // 2], np.median(sizes.prod(1))


def working_area(own: float, shots: list[Shot], classes: int, usual: int) -> float:
    """For images of `own` pixels. They shrink to the `usual` number unless the shots need more."""
    area = min(max(own, LEAST), usual)
    if shots:
        # Not the very thinnest, which among many classes is one odd shot's luck.
        needed = (THICKNESS / np.quantile(_thicknesses(shots), 0.25)) ** 2
        area = max(area, min(needed, max(own, min(own * ENLARGEMENT**2, MOST_ENLARGED))))
    return min(area, MOST_LOGITS / classes, 0.95 * MAX_PIXELS)


def size_of(aspect: float, area: float, stride: int) -> Size:
    """In whole cells of the backbone."""
    sides = (math.sqrt(area * aspect), math.sqrt(area / aspect))
    width, height = (max(2, round(side / stride)) * stride for side in sides)
    return width, height


def _thicknesses(shots: list[Shot]) -> list[float]:
    """Each class's, as a share of the side of a square image: twice its area over its outline."""
    each = []
    for focus in {shot.focus for shot in shots}:
        area = outline = 0.0
        for shot in [shot for shot in shots if shot.focus == focus][:MEASURED]:
            mask = shot.example.labels() == focus
            steps = np.count_nonzero(mask[1:] != mask[:-1])
            steps += np.count_nonzero(mask[:, 1:] != mask[:, :-1])
            area += np.count_nonzero(mask) / mask.size
            outline += steps * math.pi / 4 / math.sqrt(mask.size)  # a staircase is longer
        each.append(2 * area / outline if outline else 1.0)
    return each
