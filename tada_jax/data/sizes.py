"""The size at which a network sees an image."""

import itertools
import math

import cv2
import numpy as np

from tada_jax.taxonomy import UNLABELLED

Size = tuple[int, int]  # width, height

MAX_PIXELS = 80_000_000  # of a file
MAX_INPUT = 4096 * 2048  # of what a network sees at once
STEEPEST = 6  # in half octaves: an aspect ratio eight times the configured one


def fit(original: tuple[float, float], size: Size) -> Size:
    """`size` itself for an image of about that shape, and else a shape of the same area.

    Aspect ratios are rounded to half octaves, so whatever the images, there are at most 13 shapes
    to compile for and none is stretched by more than 19%.
    """
    steps = round(2 * math.log2(original[0] / original[1] * size[1] / size[0]))
    stretch = 2 ** (max(-STEEPEST, min(steps, STEEPEST)) / 4)
    return max(1, round(size[0] * stretch)), max(1, round(size[1] / stretch))


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    shrinks = size[0] * size[1] < image.shape[0] * image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


def resize_labels(labels: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)


def resize_marks(labels: np.ndarray, size: Size) -> np.ndarray:
    """`resize_labels`, except that a speck or a hairline does not fall between the samples.

    Each labelled pixel ends up on, or next to, a pixel of its class. Nothing else grows.
    """
    resized = resize_labels(labels, size)
    changed = (resize_labels(resized, labels.shape[::-1]) != labels) & (labels < UNLABELLED)
    classes = labels[changed]
    rows, columns = (
        (2 * places + 1) * new // (2 * old)
        for places, old, new in zip(np.nonzero(changed), labels.shape, resized.shape)
    )
    padded, lost = np.pad(resized, 1, "edge"), np.ones(len(classes), bool)
    for down, across in itertools.product(range(3), repeat=2):
        lost &= padded[rows + down, columns + across] != classes
    resized[rows[lost], columns[lost]] = classes[lost]
    return resized


def network_input(image: np.ndarray, size: Size) -> np.ndarray:
    return resize_image(image, fit((image.shape[1], image.shape[0]), size))
