"""Classes, their colours, and which target classes each source class may be."""

import colorsys
import dataclasses
import functools

import numpy as np

# Label maps are uint8. The two highest values are not classes.
MAX_CLASSES = 254
UNLABELLED = 254  # a pixel of the image that has no label
PADDING = 255  # a pixel of the crop that lies outside the image

Colour = tuple[int, int, int]


@dataclasses.dataclass(frozen=True)
class Taxonomy:
    """How the source's classes meet the target's.

    Attributes:
        source: Names of the source classes.
        target: Names of the target classes, which the network predicts.
        candidates: For each source class, the indices of the target classes that it may be.
        colours: A colour for each target class.
        background: The target class of what the shots leave unmarked, if the task names one.
    """

    source: tuple[str, ...]
    target: tuple[str, ...]
    candidates: tuple[tuple[int, ...], ...]
    colours: tuple[Colour, ...] = ()
    background: int | None = None

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        """The candidate matrix: `[source, target]` booleans."""
        matrix = np.zeros((len(self.source), len(self.target)), bool)
        for row, candidates in zip(matrix, self.candidates):
            row[list(candidates)] = True
        return matrix

    @functools.cached_property
    def kinds(self) -> tuple[str, ...]:
        """For each target class: consistent, coarse-to-fine, overlapping or open."""
        split = self.matrix[self.matrix.sum(1) > 1]
        shared = self.matrix.sum(0) > 1
        kinds = np.where(self.matrix.any(0), "consistent", "open").astype(object)
        kinds[split.any(0)] = "coarse-to-fine"
        kinds[split[(split & shared).any(1)].any(0)] = "overlapping"
        return tuple(kinds)

    @property
    def inconsistent(self) -> list[int]:
        """The target classes that the source alone cannot teach, and which need shots."""
        return [index for index, kind in enumerate(self.kinds) if kind != "consistent"]

    @functools.cached_property
    def allowed(self) -> np.ndarray:
        """`matrix` with a row for every label value. An unlabelled pixel may be any open class."""
        allowed = np.zeros((256, len(self.target)), bool)
        allowed[: len(self.source)] = self.matrix
        allowed[UNLABELLED] = ~self.matrix.any(0)
        return allowed

    @functools.cached_property
    def choices(self) -> np.ndarray:
        """`[256, most candidates]`: each label value's candidates in order, then UNLABELLED."""
        choices = np.full((256, max([1, *map(len, self.candidates)])), UNLABELLED, np.uint8)
        for row, candidates in zip(choices, self.candidates):
            row[: len(candidates)] = candidates
        choices[PADDING, 0] = PADDING
        return choices


def distinct_colour(index: int) -> Colour:
    """A colour for a class that was given none. Neighbouring indices lie far apart in hue."""
    if index == 0:  # usually the background, which should not outshine what lies on it
        return 90, 90, 105
    rgb = colorsys.hsv_to_rgb(index * 0.618 % 1, (0.85, 0.5)[index % 2], 1 - index % 3 * 0.2)
    red, green, blue = (round(255 * value) for value in rgb)
    return red, green, blue


def palette(colours: tuple[Colour, ...]) -> np.ndarray:
    """`[256, 3]` uint8, to index with a label map. What is not a class is black."""
    return np.pad(np.array(colours, np.uint8), ((0, 256 - len(colours)), (0, 0)))
