"""From the values in a mask file to class indices."""

import abc
import dataclasses
import functools
from collections.abc import Iterator

import cv2
import numpy as np

from tada_jax.data.assets import Asset
from tada_jax.data.formats.base import Raster
from tada_jax.errors import FileError, some, suggest
from tada_jax.names import fold
from tada_jax.taxonomy import UNLABELLED

UNLISTED = 255
CHANNELS = ("red", "green", "blue")
SMOOTHED = "Its edges look smoothed or lossily compressed: export it as PNG without anti-aliasing."


class Decoder(abc.ABC):
    @abc.abstractmethod
    def decode(self, mask: Asset) -> np.ndarray:
        """`[height, width]` uint8 class indices, UNLABELLED where there is none."""

    @functools.cached_property
    def key(self) -> str:
        """Equal for decoders that give the same result."""
        return repr(self)


@dataclasses.dataclass(frozen=True)
class Encoding(Decoder):
    """A description's list of values.

    Attributes:
        values: Pairs of a value and its class index. A value is an id, or a colour as 0xRRGGBB.
        by_colour: Which of the two.
        channel: The channel that holds the id, where the others hold something else.
        partial: The masks are painted only in part, so what is transparent has no label.
        no_data: Ignored numbers that are not ids, such as -9999. NaN is always one.
        names: Pairs of a class's name and its index, for drawings and masks with their own key.
        background: The class of what a drawing leaves undrawn.
    """

    values: tuple[tuple[int, int], ...]
    by_colour: bool
    channel: str | None = None
    partial: bool = False
    no_data: tuple[float, ...] = ()
    names: tuple[tuple[str, int], ...] = ()
    background: int | None = None

    @property
    def first_values(self) -> list[int] | list[list[int]]:
        """The first value listed for each class: an id, or red, green and blue."""
        firsts = {index: value for value, index in reversed(self.values) if index != UNLABELLED}
        values = [firsts.get(index, 0) for index in range(max(firsts) + 1)]
        return [list(value.to_bytes(3)) for value in values] if self.by_colour else values

    @functools.cached_property
    def _table(self) -> np.ndarray:
        table = np.full(2**24 if self.by_colour else 2**16 + 1, UNLISTED, np.uint8)
        for value, index in self.values:
            table[value] = index
        return table

    def decode(self, mask: Asset) -> np.ndarray:
        raster = mask.mask()
        pixels, palette, failed = raster.pixels, raster.palette, []
        if (names := mask.class_names()) and self.names:
            return self._by_name(mask, names, pixels[..., 0])
        if self.by_colour:
            readings = iter([_pack(pixels) if palette is None else _pack(palette)[pixels[..., 0]]])
        else:
            readings = self._ids(mask, pixels, palette)
        for values in readings:
            labels = self._look_up(values)
            if self.partial and raster.alpha is not None:
                labels[raster.alpha <= raster.alpha.max() / 2] = UNLABELLED
            if labels.max() != UNLISTED:
                return labels
            failed.append((values, labels == UNLISTED))
        raise FileError(mask.place, self._explain(*failed[0]))

    def _by_name(self, mask: Asset, names: list[str], values: np.ndarray) -> np.ndarray:
        known = {fold(name): index for name, index in self.names}
        known.setdefault(
            "_background_", known.get("background", dict(self.values).get(0, UNLABELLED))
        )
        known.setdefault("__ignore__", UNLABELLED)
        for name in names:
            if fold(name) not in known:
                reason = f"has the unknown class '{name}' in its label_names.txt."
                raise FileError(mask.place, f"{reason} {suggest(name, dict(self.names))}")
        table = np.array([*(known[fold(name)] for name in names), UNLABELLED], np.uint8)
        return table.take(values, mode="clip")

    def _look_up(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.uint8:
            return cv2.LUT(np.ascontiguousarray(values), self._table[:256])
        if self.by_colour or values.dtype == np.uint16:
            return self._table.take(values)
        with np.errstate(invalid="ignore", over="ignore"):
            is_id = (values >= 0) & (values <= 65535.0) & (values % 1 == 0)
        labels = self._table[np.where(is_id, values, 0).astype(np.uint16)]
        labels[~is_id] = UNLISTED
        labels[np.isnan(values)] = UNLABELLED
        for number in self.no_data:  # people type the lowest float32 with few digits
            labels[np.isclose(values, number, 1e-3 if abs(number) > 1e30 else 1e-7)] = UNLABELLED
        return labels

    def _ids(
        self, mask: Asset, pixels: np.ndarray, palette: np.ndarray | None
    ) -> Iterator[np.ndarray]:
        """The ways in which a file may hold the ids, the plainest first."""
        values = pixels[..., 0]
        if pixels.shape[2] >= 3 and self.channel:
            values = pixels[..., CHANNELS.index(self.channel)]
        elif pixels.shape[2] > 1 and (pixels[..., 1:3] != pixels[..., :1]).any():
            raise FileError(
                mask.place,
                "is in colour, but the classes are given as ids. Give them as colours, "
                "or name the `channel` that holds the id.",
            )
        if values.dtype == bool:
            values = values * np.uint8(1 if 1 in self._class_ids else 255)
        if palette is not None and (grey := self._grey_levels(mask, values, palette)) is not None:
            values = grey
        yield values
        if values.dtype == np.uint16 and not (values % 257).any():
            yield values // 257  # widened from 8 bits to 16
        if self._is_on_or_off(values):
            yield np.where(values > 0, max(self._class_ids), 0)

    @property
    def _class_ids(self) -> set[int]:
        return {value for value, index in self.values if index != UNLABELLED}

    def _is_on_or_off(self, values: np.ndarray) -> bool:
        """Whether both this encoding and `values` are binary, be it with 1 or with 255."""
        is_binary = self._class_ids - {0} in ({1}, {255})
        return is_binary and any(np.isin(values, (0, on)).all() for on in (1, 255, 65535))

    def _grey_levels(
        self, mask: Asset, indices: np.ndarray, palette: np.ndarray
    ) -> np.ndarray | None:
        """A grey palette's levels, if they are the ids. PNG optimisers renumber the indices."""
        if (palette != palette[:, :1]).any() or _is_inverting(palette):
            return None
        used = np.flatnonzero(np.bincount(indices.ravel()))
        by_index, by_level = self._table[used], self._table[palette[used, 0]]
        if UNLISTED in by_index or (UNLISTED in by_level and self._is_on_or_off(palette[used, 0])):
            return palette[indices, 0]
        if UNLISTED not in by_level and (by_index != by_level).any():
            raise FileError(
                mask.place,
                "has a grey palette whose indices and grey levels are both listed ids, and they "
                "disagree. Save it as plain greyscale.",
            )
        return None

    def _explain(self, values: np.ndarray, unlisted: np.ndarray) -> str:
        found = [f"#{v:06x}" if self.by_colour else str(v) for v in np.unique(values[unlisted])]
        reason = f"holds {some(found, 5)}, which neither `classes` nor `ignore` lists."
        thin = len(found) - len(np.unique(values[unlisted & _solid(values)]))
        if len(found) > 100 or thin > max(2, len(found) / 2):
            return f"{reason} {SMOOTHED}"
        return f"{reason} Add it to one of them."


@dataclasses.dataclass(frozen=True)
class Binary(Decoder):
    """A mask of one class, which is wherever the mask is neither black nor transparent.

    A soft brush counts up to half of its strength. A blank mask says that the class is absent.
    """

    index: int

    def decode(self, mask: Asset) -> np.ndarray:
        paint, strength = _paint(mask.mask())
        painted = strength > 0
        shades = np.unique(paint[painted])
        solid = np.unique(paint[painted & _solid(paint)]) if len(shades) > 1 else shades
        # A soft edge has many shades, or else hugs the full strength.
        near_full = cv2.dilate(np.uint8(strength == strength.max()), np.ones((5, 5), np.uint8)) > 0
        is_soft = len(shades) > 3 or (strength.max() > 127 and near_full[painted].all())
        if len(shades) > 1 and ((len(solid) > 1 and len(shades) < 32) or not is_soft):
            raise FileError(
                mask.place,
                "holds two classes or more, where a shot's mask marks one. Give masks with "
                "several classes under `shots.labels`.",
            )
        return np.where(strength > strength.max() / 2, self.index, UNLABELLED).astype(np.uint8)


def _paint(raster: Raster) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's colour or value, and how strongly it is painted."""
    pixels, palette, alpha = raster.pixels, raster.palette, raster.alpha
    if palette is not None and not _is_inverting(palette):
        colours = palette[pixels[..., 0]]
        # Without black in it, the palette is only for viewing and index 0 is the background.
        if alpha is not None or _pack(colours).min() in (0, 0xFFFFFF):
            pixels = colours
    strength = np.nan_to_num(pixels[..., :3].max(2).astype(np.float64)).clip(0)
    paint = _pack(pixels) if pixels.shape[2] >= 3 else strength
    if alpha is None:
        return paint, strength
    opaque = strength[alpha > alpha.max() / 2]
    if len(opaque) and 0 == opaque.min() < opaque.max():  # white on black, with some erased
        return paint, strength * (alpha / alpha.max())
    return paint, alpha


def _solid(values: np.ndarray) -> np.ndarray:
    """Where a value fills the 3x3 around it, as none does in a smoothed edge."""
    box = np.ones((3, 3), np.uint8)
    return cv2.morphologyEx(values.astype(np.float64), cv2.MORPH_GRADIENT, box) == 0


def _is_inverting(palette: np.ndarray) -> bool:
    """ImageJ shows masks black on white through such a palette. It is only for viewing."""
    return len(palette) == 256 and (palette == 255 - np.arange(256)[:, None]).all()


def _pack(pixels: np.ndarray) -> np.ndarray:
    """Colours as 0xRRGGBB. Grey counts as a colour and alpha is dropped."""
    if pixels.dtype == np.uint16 and pixels.max() > 255:
        pixels = pixels // 257
    elif pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels * (255.0 if pixels.max() <= 1 else 1)).round().clip(0, 255)
    channels = (0, 1, 2) if pixels.shape[-1] >= 3 else (0, 0, 0)
    red, green, blue = (pixels[..., channel].astype(np.int32) for channel in channels)
    return red << 16 | green << 8 | blue
