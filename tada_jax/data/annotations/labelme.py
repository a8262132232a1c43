"""labelme's JSON: one file an image."""

import base64
import dataclasses
import io
import math
from typing import Any

import cv2
import numpy as np
from PIL import Image

from tada_jax.data.annotations import shapes
from tada_jax.data.annotations.shapes import Disc, Outlined, Page, Scribble, Shape

TOLERANCE = 1.0  # pixels that a written polygon may leave its outline by, at most
LOSS = 0.01  # the share of an image's pixels that simpler polygons may change


@dataclasses.dataclass(frozen=True)
class Bitmap(Shape):
    """What its SAM tool writes: a base64 picture."""

    corner: tuple[float, float]
    picture: str

    def paint(self, canvas: Image.Image, value: int) -> None:
        with Image.open(io.BytesIO(base64.b64decode(self.picture))) as picture:
            corner = int(self.corner[0]), int(self.corner[1])
            shapes.stamp(canvas, value, np.array(picture.convert("L")), corner)


def read(fields: dict[str, Any]) -> list[Page]:
    size = fields.get("imageWidth"), fields.get("imageHeight")
    known = (int(size[0]), int(size[1])) if size[0] and size[1] else None
    return [Page(str(fields.get("imagePath", "")), known, tuple(map(_shape, fields["shapes"])))]


def _shape(fields: dict[str, Any]) -> Shape:
    label, points = str(fields["label"] or ""), shapes.points(fields["points"])
    match fields.get("shape_type") or "polygon":
        case "rectangle" if len(points) == 2:
            return Outlined(label, shapes.box(*points[0], *points[1]))
        case "polygon" | "rectangle" | "oriented_rectangle" | "rotation":
            return Outlined(label, points)
        case "circle":
            return Disc(label, points[0], math.dist(*points))
        case "line" | "linestrip" | "point":
            return Scribble(label, points)
        case "mask":
            return Bitmap(label, points[0], fields["mask"])
        case other:
            raise ValueError(f"the shape_type '{other}' is unknown")


def write(
    labels: np.ndarray, classes: tuple[str, ...], background: int | None, image_path: str
) -> dict[str, Any]:
    """The labels as polygons with few enough corners to correct by hand."""
    regions = _regions(labels, len(classes), background)
    for tolerance in (TOLERANCE, 0.7 * TOLERANCE, 0):
        polygons = [(index, _simpler(outline, tolerance)) for index, outline in regions]
        canvas = Image.new(
            "L", labels.shape[::-1], len(classes) if background is None else background
        )
        for index, corners in polygons:
            Outlined("", shapes.points(corners)).paint(canvas, index)
        if (np.asarray(canvas) != labels).mean() <= LOSS:
            break
    common: dict[str, Any] = {"group_id": None, "shape_type": "polygon", "flags": {}}
    return {
        "version": "5.0.0",
        "flags": {},
        "shapes": [{"label": classes[i], "points": own.tolist()} | common for i, own in polygons],
        "imagePath": image_path,
        "imageData": None,
        "imageHeight": labels.shape[0],
        "imageWidth": labels.shape[1],
    }


def _regions(
    labels: np.ndarray, classes: int, background: int | None
) -> list[tuple[int, np.ndarray]]:
    """Each connected region's class and outer outline. labelme has no holes, so a region comes
    after any that surrounds it. Of the background, only what lies inside another is kept."""
    found, filled = [], np.zeros(labels.shape, np.uint8)
    present = np.flatnonzero(np.bincount(labels.ravel(), minlength=classes)).tolist()
    for index in sorted(present, key=lambda index: index == background):
        mask = (labels == index) & (filled > 0) if index == background else labels == index
        outlines, tree = cv2.findContours(
            mask.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
        )
        outer = [own for own, link in zip(outlines, tree[0]) if link[3] < 0] if outlines else []
        for outline in outer:
            cv2.fillPoly(filled, [outline], 1)
            found.append((index, outline[:, 0]))
    return sorted(found, key=lambda region: -cv2.contourArea(region[1]))


def _simpler(outline: np.ndarray, tolerance: float) -> np.ndarray:
    corners = cv2.approxPolyDP(outline, tolerance, True)[:, 0] if tolerance else outline
    corners = corners if len(corners) > 2 else outline
    return np.resize(corners, (max(3, len(corners)), 2))  # labelme wants three
