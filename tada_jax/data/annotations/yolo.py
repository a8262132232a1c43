"""YOLO's polygons: one text file an image, and the names in a data.yaml above them."""

import functools
import os
from pathlib import Path

import yaml

from tada_jax.data.annotations import shapes
from tada_jax.data.annotations.shapes import Page, Polygon

KEYS = ("data.yaml", "dataset.yaml", "classes.txt")


def read(file: Path) -> list[Page]:
    names, drawn = _names(key := key_of(file), os.stat(key).st_ctime_ns), []
    for number, line in enumerate(file.read_text("utf-8-sig").splitlines(), 1):
        if fields := line.split():
            if len(fields) == 5:
                raise ValueError(f"line {number} is a box, not a polygon")
            if fields[0] not in names:
                raise ValueError(f"line {number} has the class {fields[0]}, which {key} lacks")
            corners = shapes.points(fields[1:])
            if max(map(max, corners)) > 2:
                raise ValueError(f"line {number} is in pixels, where YOLO's run from 0 to 1")
            drawn.append(Polygon(names[fields[0]], corners, relative=True))
    return [Page(file.stem, None, tuple(drawn))]


def key_of(file: Path) -> Path:
    """The file that names the classes."""
    for key in (folder / name for folder in file.parents[:4] for name in KEYS):
        if key.is_file():
            return key
    raise ValueError("no data.yaml in or above its folder gives the `names` of its classes")


@functools.lru_cache(16)
def _names(key: Path, _changed: int) -> dict[str, str]:
    text = key.read_text("utf-8-sig")
    names = text.splitlines() if key.suffix == ".txt" else yaml.load(text, yaml.BaseLoader)["names"]
    return {
        str(i): name for i, name in (names.items() if isinstance(names, dict) else enumerate(names))
    }
