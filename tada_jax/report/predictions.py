"""The files that `predict` writes."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tada_jax.data.annotations import labelme
from tada_jax.outputs import as_png
from tada_jax.taxonomy import Taxonomy, palette

FORMATS = {"png": ".png", "labelme": ".json", "coco": ""}  # the ending of each image's own file
COCO_FILE = "annotations.coco.json"
TABLE_FILE = "areas.csv"


def mask(labels: np.ndarray, taxonomy: Taxonomy, values: list | None) -> bytes:
    """A palette PNG of class indices, or one of the data set's own `values`."""
    if values:
        table = np.array(values)
        return as_png(Image.fromarray(table.astype("u1" if table.max() < 256 else "u2")[labels]))
    picture = Image.fromarray(labels)
    picture.putpalette(palette(taxonomy.colours).tobytes())
    return as_png(picture)


def polygons(labels: np.ndarray, taxonomy: Taxonomy, image: str, path: Path) -> bytes:
    """labelme's file at `path`, from where it finds the `image`."""
    relative = Path(os.path.relpath(os.path.realpath(image), path.parent)).as_posix()
    return as_json(labelme.write(labels, taxonomy.target, taxonomy.background, relative))


def as_json(value: Any) -> bytes:
    return json.dumps(value).encode()


def area_header(classes: tuple[str, ...]) -> list[str]:
    each = (f"{name} {column}" for name in classes for column in ("pixels", "share", "confidence"))
    return ["image", "width", "height", "confidence", *each]


def area_row(name: str, labels: np.ndarray, confidence: np.ndarray, classes: int) -> list[str]:
    """A confidence is the mean probability of the pixels' own class."""
    pixels, sums = np.zeros(classes, int), np.zeros(classes)
    for rows in range(
        0, len(labels), 256
    ):  # bincount would widen a whole image to 16 bytes a pixel
        own, sure = labels[rows : rows + 256].ravel(), confidence[rows : rows + 256].ravel()
        pixels += np.bincount(own, minlength=classes)
        sums += np.bincount(own, sure, classes)
    row = [name, *map(str, labels.shape[::-1]), f"{sums.sum() / labels.size:.4f}"]
    for count, total in zip(pixels, sums):
        row += [str(count), f"{count / labels.size:.6f}", f"{total / count:.4f}" if count else ""]
    return row
