"""Finds, by the files' contents, scored data that would be trained on and masks that disagree."""

import os

from tada_jax.data.annotations.decoders import Encoding
from tada_jax.data.annotations.masks import Mask
from tada_jax.data.contents import Contents
from tada_jax.data.examples import Example
from tada_jax.errors import Problems, some


def find_leaks(
    scored: list[Example], training: list[Example], contents: Contents, problems: Problems
) -> None:
    """A blank image gives nothing away, and any set of tiles may hold some."""
    trained = (example.image.place for example in training if scored)
    seen = ((contents.get(place), place) for place in trained)
    taken = {content.digest: place for content, place in seen if content and not content.is_blank}
    leaked = [
        place if twin == place else f"{place} (as {twin})"
        for place in (example.image.place for example in scored)
        if place in contents and (twin := taken.get(contents[place].digest))
    ]
    if leaked:
        problems.add(
            f"{len(leaked)} evaluation image(s) are also training images, which would flatter the "
            f"score: {some(leaked)}. Keep each in one split only."
        )


def find_borrowed_masks(
    scored: list[Example], shots: list[Example], contents: Contents, problems: Problems
) -> None:
    """Where both splits count from 0, the scored masks pair with the training images by name."""

    def readable(examples: list[Example]) -> list[tuple[str, str]]:
        places = ((e.name, e.annotation.place) for e in examples if e.annotation)
        return [(name, place) for name, place in places if place in contents]

    masks = readable(scored)
    files = {os.path.realpath(mask) for _, mask in masks}
    # Copies count too, unless equal masks are nothing unusual in this set.
    copies = {(name, contents[mask][:2]) for name, mask in masks if not contents[mask].is_blank}
    if len({content for _, content in copies}) < max(2, len(copies)):
        copies = set()
    borrowed = [
        mask
        for name, mask in readable(shots)
        if os.path.realpath(mask) in files or (name, contents[mask][:2]) in copies
    ]
    if borrowed:
        problems.add(
            f"{len(borrowed)} evaluation mask(s) would be trained on, which would flatter the "
            f"score: {some(borrowed)}. Shots take masks of the training images."
        )


def compare_palettes(examples: list[Example], contents: Contents, problems: Problems) -> None:
    """Masks that share colours, but not under the same ids, were numbered anew each."""
    first: dict[str, tuple[dict[str, str], str]] = {}  # by id: a palette with it, and its file
    for mask in (e.annotation for e in examples if isinstance(e.annotation, Mask)):
        by_id = isinstance(mask.decoder, Encoding) and not mask.decoder.by_colour
        if not (by_id and (content := contents.get(mask.place))):
            continue
        for index, colour in content.palette.items():
            other, place = first.setdefault(index, (content.palette, mask.place))
            if other[index] != colour and set(other.values()) & set(content.palette.values()):
                return problems.add(
                    f"the masks' palettes disagree: id {index} is {other[index]} in {place} and "
                    f"{colour} in {mask.place}. Give the classes as colours, or if the "
                    "ids are right, save the masks as plain greyscale."
                )
