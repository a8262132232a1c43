"""From the values in a mask file to class indices."""

import abc
import dataclasses
import functools
from collections.abc import Iterator

import cv2
import numpy as np

from tada_jax.data.assets import Asset
from tada_jax.data.sizes import Size
from tada_jax.errors import FileError, some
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


@dataclasses.dataclass(frozen=True, slots=True)
class Example:
    """An image, with its mask if that is to be used."""

    name: str
    image: Asset
    mask: Asset | None = None
    decoder: Decoder | None = None

    def labels(self) -> tuple[np.ndarray, Size]:
        """The class indices at the mask's own size, and the image's size."""
        assert self.mask and self.decoder
        labels, (width, height) = self.decoder.decode(self.mask), self.image.size()
        if abs(np.log(labels.shape[1] / labels.shape[0] * height / width)) > 0.05:
            raise FileError(
                self.mask.place,
                f"is {labels.shape[1]}x{labels.shape[0]}, another shape than its {width}x{height} "
                "image. Is it rotated, cropped, or another image's?",
            )
        return labels, (width, height)


@dataclasses.dataclass(frozen=True)
class Encoding(Decoder):
    """A description's list of values.

    Attributes:
        values: Pairs of a value and its class index. A value is an id, or a colour as 0xRRGGBB.
        by_colour: Which of the two.
        channel: The channel that holds the id, where the others hold something else.
        partial: The masks are painted only in part, so what is transparent has no label.
    """

    values: tuple[tuple[int, int], ...]
    by_colour: bool
    channel: str | None = None
    partial: bool = False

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
        pixels, palette, alpha = mask.mask()
        if self.by_colour:
            readings = iter([_pack(pixels) if palette is None else _pack(palette)[pixels[..., 0]]])
        else:
            readings = self._ids(mask, pixels, palette)
        failed = []
        for values in readings:
            labels = self._look_up(values)
            if self.partial and alpha is not None:
                labels[alpha == 0] = UNLABELLED
            if labels.max() != UNLISTED:
                return labels
            failed.append((values, labels == UNLISTED))
        raise FileError(mask.place, self._explain(*failed[0]))

    def _look_up(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.uint8:
            return cv2.LUT(values, self._table[:256])
        return self._table.take(values, mode="clip")

    def _ids(
        self, mask: Asset, pixels: np.ndarray, palette: np.ndarray | None
    ) -> Iterator[np.ndarray]:
        """The ways in which a file may hold the ids, the plainest first."""
        values = pixels[..., 0]
        if pixels.shape[2] >= 3 and self.channel:
            values = pixels[..., CHANNELS.index(self.channel)]
        elif pixels.shape[2] >= 3 and (pixels[..., 1:3] != pixels[..., :1]).any():
            raise FileError(
                mask.place,
                "is in colour, but the classes are given as ids. Give them as colours, "
                "or name the `channel` that holds the id.",
            )
        if values.dtype.kind != "u":
            values = np.where((values >= 0) & (values % 1 == 0), values, 2**16).astype(np.int64)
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
        if (palette != palette[:, :1]).any():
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
        solid = cv2.erode(unlisted.astype(np.uint8), np.ones((3, 3), np.uint8)).sum()
        if len(found) > 2 and (solid < 0.2 * unlisted.sum() or len(found) > 100):
            return f"{reason} {SMOOTHED}"
        return f"{reason} Add it to one of them."


@dataclasses.dataclass(frozen=True)
class Translated(Decoder):
    """Another decoder's classes, each replaced by its entry in `table`."""

    decoder: Decoder
    table: tuple[int, ...]

    def decode(self, mask: Asset) -> np.ndarray:
        return np.array([*self.table, UNLABELLED], np.uint8).take(
            self.decoder.decode(mask), mode="clip"
        )


@dataclasses.dataclass(frozen=True)
class Binary(Decoder):
    """A mask of one class, which is wherever the mask is neither black nor transparent."""

    index: int

    def decode(self, mask: Asset) -> np.ndarray:
        pixels, palette, alpha = mask.mask()
        values = pixels[..., :3].sum(2) if pixels.shape[2] >= 3 else pixels[..., 0]
        if palette is not None:
            colours = _pack(palette)[values]
            # Without black in it, the palette is only for viewing and index 0 is the background.
            if alpha is not None or colours.min() in (0, 0xFFFFFF):
                values = colours
        if alpha is not None:
            painted = values[alpha > 0]
            values = values * (alpha > 0) if 0 == painted.min() < painted.max() else alpha
        marked = values != 0
        if not marked.any():
            raise FileError(mask.place, "marks no pixel. A shot must show its class.")
        if (values[marked] != values.max()).any():
            raise FileError(
                mask.place,
                f"is not binary: it must hold zero and one other value. {SMOOTHED}",
            )
        return np.where(marked, self.index, UNLABELLED).astype(np.uint8)


def _pack(pixels: np.ndarray) -> np.ndarray:
    """Colours as 0xRRGGBB. Grey counts as a colour and alpha is dropped."""
    if pixels.dtype == np.uint16:
        pixels = pixels // 257
    channels = (0, 1, 2) if pixels.shape[-1] >= 3 else (0, 0, 0)
    red, green, blue = (pixels[..., channel].astype(np.int32) for channel in channels)
    return red << 16 | green << 8 | blue
