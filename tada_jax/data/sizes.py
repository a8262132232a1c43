"""The size at which a network sees an image."""

import math

import cv2
import numpy as np

Size = tuple[int, int]  # width, height

MAX_PIXELS = 80_000_000  # of a file
MAX_INPUT = 4096 * 2048  # of what a network sees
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


def network_input(image: np.ndarray, size: Size) -> np.ndarray:
    return resize_image(image, fit((image.shape[1], image.shape[0]), size))
