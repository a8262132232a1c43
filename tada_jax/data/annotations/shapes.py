"""What annotation tools draw. Each shape covers the pixels that its own tool would give it."""

import abc
import dataclasses
import math
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as rle

from tada_jax.data.sizes import Size

IGNORE = "__ignore__"  # labelme's label for pixels of no known class
HOLES = ("_background_", "background")  # labelme's and CVAT's labels for what is not drawn
BRUSH = 10  # the width of a line and of a point, in pixels
FARTHEST = 1e6  # pixels from the image's corner

Points = tuple[tuple[float, float], ...]


def points(numbers: Any, scale: tuple[float, float] = (1, 1)) -> Points:
    """From pairs, or from a flat list of x and y in turn."""
    pairs = np.array(numbers, float).reshape(-1, 2) * scale
    if not (len(pairs) and (abs(pairs) < FARTHEST).all()):
        raise ValueError("a shape has no points, or one far outside the image")
    return tuple(map(tuple, pairs.tolist()))


def turned(corners: Any, centre: Iterable[float], degrees: float) -> Points:
    """Clockwise, as the image is shown."""
    cos, sin, centre = math.cos(math.radians(degrees)), math.sin(math.radians(degrees)), [*centre]
    return points((np.array(corners, float) - centre) @ [[cos, sin], [-sin, cos]] + centre)


def box(left: float, top: float, right: float, bottom: float) -> Points:
    return points([left, top, right, top, right, bottom, left, bottom])


def ellipse(x: float, y: float, across: float, down: float) -> Points:
    angles = np.linspace(0, 2 * math.pi, 120, endpoint=False)
    return points(np.stack([x + across * np.cos(angles), y + down * np.sin(angles)], 1))


@dataclasses.dataclass(frozen=True)
class Shape(abc.ABC):
    label: str

    is_scribble: ClassVar[bool] = False  # it marks some of a thing, and says nothing of the rest

    @abc.abstractmethod
    def paint(self, canvas: Image.Image, value: int) -> None: ...


@dataclasses.dataclass(frozen=True)
class Outlined(Shape):
    """A polygon with the pixels on its outline, as labelme fills it."""

    points: Points

    def paint(self, canvas: Image.Image, value: int) -> None:
        ImageDraw.Draw(canvas).polygon([*self.points, self.points[0]], value, value)


@dataclasses.dataclass(frozen=True)
class Disc(Shape):
    centre: tuple[float, float]
    radius: float

    def paint(self, canvas: Image.Image, value: int) -> None:
        ImageDraw.Draw(canvas).circle(self.centre, self.radius, value, value)


@dataclasses.dataclass(frozen=True)
class Scribble(Shape):
    """A line through its points, or a dot if there is only one."""

    points: Points

    is_scribble: ClassVar = True

    def paint(self, canvas: Image.Image, value: int) -> None:
        if len(self.points) == 1:
            Disc(self.label, self.points[0], BRUSH / 2).paint(canvas, value)
        else:
            ImageDraw.Draw(canvas).line(self.points, value, BRUSH)


@dataclasses.dataclass(frozen=True)
class Polygon(Shape):
    """The pixels whose centres it holds, as in COCO. If `relative`, the image's sides are 1."""

    points: Points
    relative: bool = False

    def paint(self, canvas: Image.Image, value: int) -> None:
        corners = np.array(self.points) * (canvas.size if self.relative else 1)
        # Only its own box is filled, so a large image with many small things stays quick.
        start = np.clip(np.floor(corners.min(0)) - 1, 0, canvas.size).astype(int)
        width, height = np.clip(np.ceil(corners.max(0)) + 1, 0, canvas.size).astype(int) - start
        if len(corners) > 2 and width and height:
            (runs,) = rle.frPyObjects([(corners - start).ravel().tolist()], height, width)
            stamp(canvas, value, decoded(runs), (start[0], start[1]))


class Page(NamedTuple):
    """What a file says of one image."""

    image: str  # its name or path
    size: Size | None  # if the file gives it
    shapes: tuple[Shape, ...]  # later ones cover earlier ones


def stamp(canvas: Image.Image, value: int, mask: np.ndarray, corner: Size = (0, 0)) -> None:
    canvas.paste(value, (int(corner[0]), int(corner[1])), Image.fromarray(mask > 0))


def decoded(runs: dict[str, Any]) -> np.ndarray:
    return rle.decode([runs])[..., 0]
