"""Sheets of images beside, or under, their labels."""

import functools
from collections.abc import Sequence

import cv2
import font_roboto
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tada_jax.data import sizes
from tada_jax.taxonomy import Colour, palette

TILE = 320
GAP = 6
LINE = 20
TEXT = 13
WRONG = np.array([215, 25, 28], np.uint8)

Tile = tuple[str, np.ndarray]  # a caption and an RGB picture


def thumbnail(pixels: np.ndarray, longer: int = TILE) -> np.ndarray:
    """An image or a label map with its `longer` side at so many pixels."""
    height, width = (
        max(1, round(side * longer / max(pixels.shape[:2]))) for side in pixels.shape[:2]
    )
    return (sizes.resize_image if pixels.ndim == 3 else sizes.resize_labels)(
        pixels, (width, height)
    )


def tint(image: np.ndarray, labels: np.ndarray, colours: tuple[Colour, ...]) -> np.ndarray:
    """The image in the colours of its labels, wherever it has a class."""
    tinted = cv2.addWeighted(image, 0.4, palette(colours)[labels], 0.6, 0)
    return np.where(labels[..., None] < len(colours), tinted, image)


def overlay(image: np.ndarray, labels: np.ndarray, colours: tuple[Colour, ...]) -> np.ndarray:
    """A tinted thumbnail."""
    image = thumbnail(image)
    return tint(image, sizes.resize_marks(labels, (image.shape[1], image.shape[0])), colours)


def errors(image: np.ndarray, truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """The image in pale grey, and red wherever a labelled pixel is predicted wrongly."""
    pale = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None] // 2 + 127
    return np.where(((truth != predicted) & (truth < classes))[..., None], WRONG, pale)


def with_legend(
    image: np.ndarray, labels: np.ndarray, names: Sequence[str], colours: tuple[Colour, ...]
) -> Image.Image:
    """The tinted image at its own size, above a legend of the classes in it."""
    present, width = np.unique(labels).tolist(), image.shape[1]
    keys = legend(
        [names[i] for i in present], [colours[i] for i in present], width, max(1, width // 800)
    )
    return stack([Image.fromarray(tint(image, labels, colours)), keys])


def legend(
    names: Sequence[str], colours: Sequence[Colour], width: int, zoom: int = 1
) -> Image.Image:
    font, line, gap = _font(TEXT * zoom), LINE * zoom, GAP * zoom
    x, y, places = gap, gap, []
    for name in names:
        length = line + round(font.getlength(name)) + 2 * gap
        if x + length > width and x > gap:
            x, y = gap, y + line
        places.append((x, y))
        x += length
    page = Image.new("RGB", (width, y + line + gap), "white")
    draw = ImageDraw.Draw(page)
    for (x, y), name, colour in zip(places, names, colours):
        draw.rectangle((x, y + 2 * zoom, x + 13 * zoom, y + 15 * zoom), colour)
        draw.text((x + line - 2 * zoom, y + zoom), name, "black", font)
    return page


def sheet(
    tiles: Sequence[Tile], columns: int, names: Sequence[str], colours: Sequence[Colour]
) -> Image.Image:
    """Captioned thumbnails in a grid, above a legend."""
    width = columns * (TILE + GAP) + GAP
    row = max(len(picture) for _, picture in tiles) + LINE + GAP
    page = Image.new("RGB", (width, -(-len(tiles) // columns) * row), "white")
    draw = ImageDraw.Draw(page)
    for index, (caption, picture) in enumerate(tiles):
        left, top = GAP + index % columns * (TILE + GAP), index // columns * row
        draw.text(
            (left, top + 3), caption[:46].encode(errors="replace").decode(), "black", _font(TEXT)
        )
        page.paste(Image.fromarray(picture), (left, top + LINE))
    return stack([page, legend(names, colours, width)])


def stack(pages: Sequence[Image.Image]) -> Image.Image:
    """Pages of one width, one above the other."""
    return Image.fromarray(np.concatenate([np.asarray(page) for page in pages]))


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Pillow's own has no accents. This one has the Latin, Greek and Cyrillic letters."""
    return ImageFont.truetype(font_roboto.font_files["Roboto"], size)
