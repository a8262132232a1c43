"""COCO's JSON: one file for many images."""

import dataclasses
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask as rle

from tada_jax.data.annotations import shapes
from tada_jax.data.annotations.shapes import IGNORE, Page, Polygon, Shape


@dataclasses.dataclass(frozen=True)
class Runs(Shape):
    """A mask of the whole image, in COCO's packed run-length encoding."""

    size: tuple[int, int]  # height, width
    counts: str

    def paint(self, canvas: Image.Image, value: int) -> None:
        if self.size != canvas.size[::-1]:
            raise ValueError(f"a mask is {self.size[1]}x{self.size[0]}, unlike its image")
        if sum(_lengths(self.counts)) != canvas.width * canvas.height:  # pycocotools does not check
            raise ValueError("a mask's runs do not fill its image")
        shapes.stamp(canvas, value, shapes.decoded({"size": self.size, "counts": self.counts}))


def _lengths(packed: str) -> list[int]:
    """A character has five bits of a signed number, low ones first, and a sixth if more follow.
    From the fourth run on, the number is the difference from the run two before."""
    lengths: list[int] = []
    number = shift = 0
    for code in (ord(character) - 48 for character in packed):
        number, shift = number | (code & 31) << shift, shift + 5
        if not code & 32:
            number -= bool(code & 16) << shift
            lengths.append(number + (lengths[-2] if len(lengths) > 2 else 0))
            number = shift = 0
    return lengths


def read(fields: dict[str, Any]) -> list[Page]:
    """COCO defines no order, so small things are drawn over large ones."""
    names = {category["id"]: str(category["name"]) for category in fields["categories"]}
    drawn: dict[Any, list[tuple[float, list[Shape]]]] = {i["id"]: [] for i in fields["images"]}
    if fields["annotations"] and not any(map(_has_mask, fields["annotations"])):
        raise ValueError("it holds only boxes, and no masks or polygons")
    for thing in fields["annotations"]:
        if thing["image_id"] not in drawn or thing["category_id"] not in names:
            raise ValueError(f"annotation {thing.get('id')} has an unlisted image or category")
        drawn[thing["image_id"]].append(_area_and_shapes(thing, names[thing["category_id"]]))

    def page(image: dict[str, Any]) -> Page:
        ordered = sorted(drawn[image["id"]], key=lambda pair: -pair[0])
        size = int(image["width"]), int(image["height"])
        return Page(image["file_name"], size, tuple(part for _, own in ordered for part in own))

    return list(map(page, fields["images"]))


def _has_mask(thing: dict[str, Any]) -> bool:
    return any(thing.get("segmentation") or ())


def _area_and_shapes(thing: dict[str, Any], label: str) -> tuple[float, list[Shape]]:
    if not _has_mask(thing):  # only a box: what it holds is not known, but it is not all background
        left, top, width, height = thing["bbox"]
        return np.inf, [Polygon(IGNORE, shapes.box(left, top, left + width, top + height))]
    if isinstance(given := thing["segmentation"], list):
        parts = [shapes.points(part) for part in given if part]
        area = sum(
            abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 for x, y in map(np.transpose, parts)
        )
        return area, [Polygon(label, part) for part in parts]
    height, width = given["size"]
    if isinstance(given["counts"], list):
        given = {
            "size": given["size"],
            "counts": rle.frPyObjects(given, height, width)["counts"].decode(),
        }
    return float(rle.area(given)), [Runs(label, (height, width), given["counts"])]


def things(labels: np.ndarray, background: int | None) -> list[dict[str, Any]]:
    """One annotation for each class in the labels. Category ids count from 1."""
    found = []
    for index in np.flatnonzero(np.bincount(labels.ravel())).tolist():
        if index != background:
            runs = rle.encode(np.asfortranarray(labels == index).view(np.uint8))
            mask = {"size": runs["size"], "counts": runs["counts"].decode()}
            extent = {"area": int(rle.area(runs)), "bbox": rle.toBbox(runs).tolist()}
            found.append({"category_id": index + 1, "segmentation": mask, "iscrowd": 0} | extent)
    return found


def write(
    images: list[tuple[str, tuple[int, ...], list[dict[str, Any]]]], classes: tuple[str, ...]
) -> dict[str, Any]:
    """From each image's path, shape and `things`."""
    each = [own | {"image_id": i} for i, (_, _, found) in enumerate(images, 1) for own in found]
    return {
        "info": {"description": "Predicted by tada-jax"},
        "licenses": [],
        "categories": [{"id": i, "name": name} for i, name in enumerate(classes, 1)],
        "images": [
            {"id": i, "file_name": path, "height": shape[0], "width": shape[1]}
            for i, (path, shape, _) in enumerate(images, 1)
        ],
        "annotations": [own | {"id": i} for i, own in enumerate(each, 1)],
    }
