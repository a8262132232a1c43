"""CVAT for images: one XML file for many images."""

import dataclasses
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from tada_jax.data.annotations import shapes
from tada_jax.data.annotations.shapes import Page, Polygon, Scribble, Shape


@dataclasses.dataclass(frozen=True)
class Runs(Shape):
    """Runs along the rows of a box, which begin with what is not the mask."""

    box: tuple[int, ...]  # left, top, width, height
    lengths: tuple[int, ...]

    def paint(self, canvas: Image.Image, value: int) -> None:
        left, top, width, height = self.box
        if sum(self.lengths) != width * height or width * height > 4 * canvas.width * canvas.height:
            raise ValueError("a mask's runs do not fill its box")
        mask = np.repeat(np.arange(len(self.lengths)) % 2 == 1, self.lengths)
        shapes.stamp(canvas, value, mask.reshape(height, width), (left, top))


def read(content: bytes) -> list[Page]:
    root = ElementTree.fromstring(content)
    if root.tag != "annotations" or root.find("track") is not None:
        raise ValueError("it is not an export in the format 'CVAT for images'")
    return list(map(_page, root.findall("image")))


def _page(image: ElementTree.Element) -> Page:
    ordered = sorted(image, key=lambda element: int(element.get("z_order", 0)))
    name = "/".join(filter(None, (image.get("subset"), image.attrib["name"])))
    size = int(image.attrib["width"]), int(image.attrib["height"])
    return Page(name, size, tuple(shape for element in ordered for shape in _shapes(element)))


def _shapes(element: ElementTree.Element) -> list[Shape]:
    fields, label = element.attrib, element.get("label", "")
    rotation = float(fields.get("rotation", 0))

    def numbers(*keys: str) -> list[float]:
        return [float(fields[key]) for key in keys]

    def points() -> shapes.Points:
        return shapes.points(fields["points"].replace(";", ",").split(","))

    match element.tag:
        case "polygon":
            return [Polygon(label, points())]
        case "box":
            corners = shapes.box(*numbers("xtl", "ytl", "xbr", "ybr"))
            return [Polygon(label, shapes.turned(corners, np.mean(corners, 0), rotation))]
        case "ellipse":
            rim = shapes.ellipse(*numbers("cx", "cy", "rx", "ry"))
            return [Polygon(label, shapes.turned(rim, numbers("cx", "cy"), rotation))]
        case "mask":
            box = tuple(map(int, numbers("left", "top", "width", "height")))
            return [Runs(label, box, tuple(map(int, fields["rle"].split(","))))]
        case "polyline":
            return [Scribble(label, points())]
        case "points":
            return [Scribble(label, (point,)) for point in points()]
        case _:  # tags, skeletons and cuboids mark no pixels
            return []
