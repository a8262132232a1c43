"""How a large image is cut into overlapping tiles, for training and for prediction alike."""

import math

import numpy as np

OVERLAP = 0.1  # of neighbouring tiles at least, as a share of the largest square tile's side


def tile_shape(shape: tuple[int, ...], side: int, stride: int) -> tuple[int, int]:
    """The rows and columns of cells in each tile of an image of `shape` pixels.

    They are as few as keeps each within `side` squared pixels, and no larger than they must be.
    """
    grid = [max(1, round(length / stride)) for length in shape[:2]]
    overlap, counts, tile = _overlap(side, stride), [1, 1], list(grid)
    while side and math.prod(tile) > max(side // stride, 3) ** 2:
        axis = int(np.argmax(tile))
        counts[axis] += 1
        tile[axis] = math.ceil((grid[axis] - overlap) / counts[axis]) + overlap
    return tile[0], tile[1]


def starts(length: int, tile: int, side: int, stride: int) -> list[int]:
    """Where tiles of `tile` cells begin, to cover `length` cells."""
    step = max(1, tile - _overlap(side, stride))
    count = math.ceil((length - tile) / step) + 1
    return np.linspace(0, length - tile, count).round().astype(int).tolist()


def _overlap(side: int, stride: int) -> int:
    return max(1, round(OVERLAP * side / stride))
