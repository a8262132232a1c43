"""Sheets of images beside, or under, their labels."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tada_jax.data import sizes
from tada_jax.taxonomy import Colour, palette

TILE = 320
GAP = 6
LINE = 20
FONT = ImageFont.load_default(13)

Tile = tuple[str, np.ndarray]  # a caption and an RGB picture


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """An image or a label map with its longer side at TILE."""
    height, width = (
        max(1, round(side * TILE / max(pixels.shape[:2]))) for side in pixels.shape[:2]
    )
    return (sizes.resize_image if pixels.ndim == 3 else sizes.resize_labels)(
        pixels, (width, height)
    )


def overlay(image: np.ndarray, labels: np.ndarray, colours: tuple[Colour, ...]) -> np.ndarray:
    """A thumbnail of the image, tinted wherever it has a class."""
    image = thumbnail(image)
    labels = sizes.resize_labels(labels, (image.shape[1], image.shape[0]))
    tinted = (0.4 * image + 0.6 * palette(colours)[labels]).astype(np.uint8)
    return np.where(labels[..., None] < len(colours), tinted, image)


def sheet(
    tiles: Sequence[Tile], columns: int, names: Sequence[str], colours: Sequence[Colour]
) -> Image.Image:
    """Captioned thumbnails in a grid, above a legend."""
    width = columns * (TILE + GAP) + GAP
    row = max(len(picture) for _, picture in tiles) + LINE + GAP
    x, y, keys = GAP, -(-len(tiles) // columns) * row + GAP, []
    for name in names:
        length = LINE + round(FONT.getlength(name)) + 2 * GAP
        if x + length > width and x > GAP:
            x, y = GAP, y + LINE
        keys.append((x, y))
        x += length

    page = Image.new("RGB", (width, y + LINE + GAP), "white")
    draw = ImageDraw.Draw(page)
    for index, (caption, picture) in enumerate(tiles):
        left, top = GAP + index % columns * (TILE + GAP), index // columns * row
        draw.text((left, top + 3), caption[:46], "black", FONT)
        page.paste(Image.fromarray(picture), (left, top + LINE))
    for (x, y), name, colour in zip(keys, names, colours):
        draw.rectangle((x, y + 2, x + 13, y + 15), colour)
        draw.text((x + LINE - 2, y + 1), name, "black", FONT)
    return page


def stack(pages: Sequence[Image.Image]) -> Image.Image:
    """Sheets of one width, one above the other."""
    return Image.fromarray(np.concatenate([np.asarray(page) for page in pages]))
