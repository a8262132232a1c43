"""Label Studio's JSON: one file for many images."""

import dataclasses
import re
import urllib.parse
from typing import Any

import numpy as np
from PIL import Image

from tada_jax.data.annotations import shapes
from tada_jax.data.annotations.shapes import Page, Polygon, Scribble, Shape


@dataclasses.dataclass(frozen=True)
class Brush(Shape):
    """An RGBA picture of the whole image, run-length encoded in bits. Its alpha is the mask."""

    packed: bytes

    def paint(self, canvas: Image.Image, value: int) -> None:
        bits, position = f"{int.from_bytes(self.packed):0{8 * len(self.packed)}b}", 0

        def take(count: int) -> int:
            nonlocal position
            position += count
            return int(bits[position - count : position], 2)

        total, word = take(32), take(5) + 1
        if total != 4 * canvas.width * canvas.height:
            raise ValueError("a brush mask has another size than its image")
        widths, values, done = [take(4) + 1 for _ in range(4)], np.zeros(total, np.uint8), 0
        while done < total:
            repeats, length = take(1), take(widths[take(2)]) + 1
            values[done : done + length] = (
                take(word) if repeats else [take(word) for _ in range(length)]
            )
            done += length
        alpha = values[3::4].reshape(canvas.height, canvas.width)
        shapes.stamp(canvas, value, alpha > alpha.max() / 2)  # its edges are soft


def read(tasks: list[dict[str, Any]]) -> list[Page]:
    """Of several annotations of an image, the last counts. A skipped image has none."""
    pages = []
    for task in tasks:
        if kept := [own for own in task["annotations"] if not own.get("was_cancelled")]:
            results = [own for own in kept[-1]["result"] if "original_width" in own]
            sizes = [(int(own["original_width"]), int(own["original_height"])) for own in results]
            drawn = tuple(s for own, size in zip(results, sizes) for s in _shapes(own, size))
            pages.append(Page(_path(task["data"]), sizes[0] if sizes else None, drawn))
    return pages


def _path(data: dict[str, Any]) -> str:
    address = urllib.parse.urlsplit(data.get("image") or next(iter(data.values())))
    local = urllib.parse.parse_qs(address.query).get("d")  # as in /data/local-files/?d=a/b.jpg
    return (
        local[0]
        if local
        else re.sub(r"^/data/upload/(\d+/)?", "", urllib.parse.unquote(address.path))
    )


def _shapes(result: dict[str, Any], size: tuple[int, int]) -> list[Shape]:
    value, kind, percent = result["value"], result["type"], (size[0] / 100, size[1] / 100)
    if kind in ("brush", "polygon", "rectangle", "ellipse", "keypoint", "bitmasklabels"):
        raise ValueError(f"'{kind}' regions are not read. Use BrushLabels or PolygonLabels")
    if not kind.endswith("labels") or kind == "labels":  # choices, text and the like
        return []
    label = str((value[kind] or [""])[0])
    if kind == "brushlabels":
        return [Brush(label, bytes(value["rle"]))]
    if kind == "polygonlabels":
        return [Polygon(label, shapes.points(value["points"], percent))]
    ((x, y),) = shapes.points([value["x"], value["y"]], percent)
    if kind == "keypointlabels":
        return [Scribble(label, ((x, y),))]
    if kind == "ellipselabels":
        corners = shapes.ellipse(x, y, value["radiusX"] * percent[0], value["radiusY"] * percent[1])
    else:
        corners = shapes.box(
            x, y, x + value["width"] * percent[0], y + value["height"] * percent[1]
        )
    return [Polygon(label, shapes.turned(corners, (x, y), value.get("rotation", 0)))]
