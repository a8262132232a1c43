"""Generated street scenes in two looks, so that the demo needs no download."""

import dataclasses
import enum
import functools
import io
import zlib
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np

from tada_jax.data.annotations.decoders import Decoder
from tada_jax.data.annotations.masks import Mask
from tada_jax.data.assets import Asset, in_memory
from tada_jax.data.examples import Example
from tada_jax.data.sizes import Size

WIDTH, HEIGHT = 256, 128
LOOKS = ("game", "dusk", "wired game", "wired dusk")  # the wired ones have poles and wires
VERSION = str(zlib.crc32(Path(__file__).read_bytes()))

# The ids in the masks. A description groups them into its own classes.
Part = enum.IntEnum(
    "Part", "SKY BUILDING ROAD TREE GRASS CAR BUS PEDESTRIAN RIDER BICYCLE SIGN POLE WIRE", start=0
)


@dataclasses.dataclass(frozen=True)
class SceneSplit:
    look: str
    name: str
    count: int
    has_labels = True

    def examples(self, decoder: Decoder | None) -> list[Example]:
        scenes = [f"{self.look}/{self.name}/{index}" for index in range(self.count)]
        masks = [Mask(Scene(f"{scene}/mask"), decoder) if decoder else None for scene in scenes]
        return [Example(scene, Scene(scene), mask) for scene, mask in zip(scenes, masks)]


@dataclasses.dataclass(frozen=True, slots=True)
class Scene(Asset):
    def open(self) -> BinaryIO:
        name = self.place.removesuffix("/mask")
        return io.BytesIO(_files(name)[name != self.place])

    def stamp(self) -> str:
        return VERSION

    def size(self) -> Size:
        """Known without painting it, as is its depth."""
        return WIDTH, HEIGHT

    def is_deep(self) -> bool:
        return False


@functools.lru_cache(512)
def _files(name: str) -> tuple[bytes, bytes]:
    """A scene's photograph and mask, as PNG."""
    street = _Street(np.random.default_rng(zlib.crc32(name.encode())), name.split("/")[0])
    return in_memory(street.photograph()).read(), in_memory(street.mask).read()


class _Street:
    """Paints back to front. Things take random colours, so only their shapes tell them apart."""

    def __init__(self, rng: np.random.Generator, look: str) -> None:
        self.rng, self.dusk = rng, look.endswith("dusk")
        self.image = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
        self.mask = np.zeros((HEIGHT, WIDTH), np.uint8)
        horizon = rng.uniform(50, 66)
        kerb = horizon + rng.uniform(14, 26)
        self.box(
            Part.SKY,
            self.near((150, 140, 215) if self.dusk else (120, 185, 250)),
            0,
            0,
            WIDTH,
            HEIGHT,
        )
        x = rng.uniform(-30, 10)
        while x < WIDTH:
            x += self.building(x, horizon) + rng.uniform(0, 36)
        self.box(Part.GRASS, self.near((95, 150, 65)), 0, horizon, WIDTH, kerb)
        self.box(Part.ROAD, self.near((105, 105, 110), 10), 0, kerb, WIDTH, HEIGHT)
        for x in np.arange(rng.uniform(-30, 0), WIDTH, 44):
            self.box(Part.ROAD, (230, 230, 230), x, HEIGHT - 18, x + 20, HEIGHT - 16)
        for _ in range(rng.integers(1, 4)):
            self.tree(rng.uniform(0, WIDTH), horizon + rng.uniform(2, 10))
        if rng.random() < 0.6:
            self.sign(rng.uniform(0, WIDTH), kerb)
        if look.startswith("wired"):
            self.power_line(kerb)
        things = (self.car, self.car, self.bus, self.pedestrian, self.cyclist)
        places = rng.permutation(4) * WIDTH / 4 + rng.uniform(12, 52, 4)
        for x, ground in zip(places, np.sort(rng.uniform(kerb + 8, HEIGHT, 4))):
            things[rng.integers(len(things))](x, ground, rng.uniform(0.85, 1.2))

    def photograph(self) -> np.ndarray:
        """The game is flat and bright. Dusk is dim, warm, unevenly lit, soft and grainy."""
        if not self.dusk:
            return self.image
        light = cv2.resize(self.rng.uniform(0.6, 0.95, (3, 5)), (WIDTH, HEIGHT))[..., None]
        image = cv2.GaussianBlur(self.image, (0, 0), 0.8) * light * (1.0, 0.88, 0.75) + 12
        return np.clip(image + self.rng.normal(0, 8, image.shape), 0, 255).astype(np.uint8)

    def near(self, colour: tuple[int, ...], spread: float = 20) -> tuple[float, ...]:
        return tuple(np.clip(colour + self.rng.uniform(-spread, spread, 3), 0, 255))

    def paint(self) -> tuple[float, ...]:
        return self.near((150, 110, 150), 100)

    def box(self, part: int, colour: tuple[float, ...], *corners: float) -> None:
        left, top, right, bottom = map(round, corners)
        for canvas, value in ((self.image, colour), (self.mask, int(part))):
            cv2.rectangle(canvas, (left, top), (right, bottom), value, -1)

    def disc(self, part: int, colour: tuple[float, ...], x: float, y: float, radius: float) -> None:
        for canvas, value in ((self.image, colour), (self.mask, int(part))):
            cv2.circle(canvas, (round(x), round(y)), round(radius), value, -1)

    def building(self, left: float, ground: float) -> float:
        width, top = self.rng.uniform(36, 70), ground - self.rng.uniform(24, 52)
        self.box(Part.BUILDING, self.near((170, 155, 140), 30), left, top, left + width, ground)
        window = (250, 220, 130) if self.dusk else (70, 90, 120)
        for x in np.arange(left + 5, left + width - 6, 11):
            for y in np.arange(top + 5, ground - 7, 12):
                self.box(Part.BUILDING, window, x, y, x + 4, y + 5)
        return width

    def tree(self, x: float, ground: float) -> None:
        self.box(Part.TREE, (95, 65, 40), x - 2, ground - 24, x + 2, ground)
        for dx, dy in self.rng.uniform(-11, 11, (9, 2)):
            self.disc(Part.TREE, self.near((55, 115, 55), 25), x + dx, ground - 32 + dy, 9)

    def sign(self, x: float, ground: float) -> None:
        self.box(Part.SIGN, (60, 60, 60), x - 1, ground - 34, x + 1, ground)
        self.disc(Part.SIGN, self.near((215, 35, 35)), x, ground - 42, 13)
        self.disc(Part.SIGN, (245, 245, 245), x, ground - 42, 7)

    def power_line(self, ground: float) -> None:
        """Poles three pixels wide, and wires of two that sag between them."""
        places = self.rng.uniform(-90, 0) + np.cumsum([0, *self.rng.uniform(80, 120, 4)])
        tops = ground - self.rng.uniform(52, 62, len(places))
        along = np.linspace(0, 1, 121)
        for x, top, next_x, next_top in zip(places, tops, places[1:], tops[1:]):
            heights = (
                top + (next_top - top) * along + self.rng.uniform(24, 48) * along * (1 - along)
            )
            for left, y in zip(np.round(x + (next_x - x) * along), np.round(heights)):
                self.box(Part.WIRE, (20, 20, 25), left, y, left, y + 1)
            self.box(Part.POLE, self.near((215, 205, 185)), round(x) - 1, top, round(x) + 1, ground)

    def car(self, x: float, ground: float, s: float) -> None:
        colour = self.paint()
        self.box(Part.CAR, colour, x - 26 * s, ground - 17 * s, x + 26 * s, ground - 5 * s)
        self.box(Part.CAR, colour, x - 14 * s, ground - 27 * s, x + 14 * s, ground - 17 * s)
        self.box(
            Part.CAR, (190, 225, 240), x - 11 * s, ground - 24 * s, x + 11 * s, ground - 18 * s
        )
        for dx in (-15, 15):
            self.disc(Part.CAR, (25, 25, 25), x + dx * s, ground - 5 * s, 5 * s)

    def bus(self, x: float, ground: float, s: float) -> None:
        self.box(Part.BUS, self.paint(), x - 38 * s, ground - 42 * s, x + 38 * s, ground - 5 * s)
        self.box(
            Part.BUS, (240, 240, 240), x - 38 * s, ground - 17 * s, x + 38 * s, ground - 14 * s
        )
        for left in x + s * np.arange(-34, 30, 14):
            self.box(Part.BUS, (35, 45, 65), left, ground - 37 * s, left + 10 * s, ground - 24 * s)
        for dx in (-25, 25):
            self.disc(Part.BUS, (25, 25, 25), x + dx * s, ground - 5 * s, 5 * s)

    def pedestrian(self, x: float, ground: float, s: float, part: int = Part.PEDESTRIAN) -> None:
        self.box(part, self.near((45, 55, 110)), x - 6 * s, ground - 18 * s, x + 6 * s, ground)
        self.box(part, self.paint(), x - 8 * s, ground - 35 * s, x + 8 * s, ground - 18 * s)
        self.disc(part, self.near((225, 175, 135)), x, ground - 41 * s, 6 * s)

    def cyclist(self, x: float, ground: float, s: float) -> None:
        for dx in (-15, 15):
            self.disc(Part.BICYCLE, (25, 25, 25), x + dx * s, ground - 11 * s, 11 * s)
            self.disc(Part.BICYCLE, (185, 185, 190), x + dx * s, ground - 11 * s, 8 * s)
        self.pedestrian(x, ground - 11 * s, s, Part.RIDER)
