"""Which image an annotation file means. Its paths may be stale, or another machine's."""

import filecmp
import functools
import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from tada_jax.data import listing
from tada_jax.data.annotations.drawings import Document
from tada_jax.data.examples import Example
from tada_jax.data.formats import EXTENSIONS
from tada_jax.errors import FileError
from tada_jax.names import fold
from tada_jax.outputs import is_our_picture
from tada_jax.task.patterns import Names


class Pairing:
    """It goes by names, except where the file's own picture is at hand and is another."""

    def __init__(self, root: Path, images: list[Example]) -> None:
        self._root, self._images, self._names = root, images, Names(images)
        self._by_path = {os.path.realpath(e.image.place): i for i, e in enumerate(images)}
        self._pictures_in = functools.cache(_pictures_in)

    def indices(self, name: str, document: Document) -> list[int | None]:
        """Of each page's image, or None if that is not ours. `name` is what the stars match."""
        file = Path(document.file.place)
        if document.is_of_one_image:
            return [self._of_one(name, file, document.pages[0].image)]
        named = self._by_endings([page.image for page in document.pages])
        owns = (_existing(page.image, (file.parent, self._root)) for page in document.pages)
        return [self._confirmed(index, own) for index, own in zip(named, owns)]

    def _of_one(self, name: str, file: Path, said: str) -> int | None:
        named = self._first([*_endings(str(file.with_suffix(""))), name])
        # labelme saves beside the picture, and YOLO has images/ where it has labels/.
        folders = str(file.parent), re.sub(r"(.*)\blabels\b", r"\1images", str(file.parent))
        for folder in folders:
            namesakes = self._pictures_in(folder).get(fold(file.stem), [])
            if beside := next((own for own in namesakes[::-1] if not is_our_picture(own)), None):
                return self._confirmed(named, beside)
        by_path = self._confirmed(
            self._first(_endings(said)) if named is None else named, _existing(said, [file.parent])
        )
        if None not in (named, by_path) and named != by_path:
            raise FileError(file, f"is named after one image, but says that it is of {said}.")
        return by_path

    def _by_endings(self, paths: list[str]) -> list[int | None]:
        """Paths of one depth all drop the same number of folders, and as few as will do. So among
        val/1.jpg and train/1.jpg, only the second is taken for the train/1.jpg that we have."""
        found: dict[str, int | None] = dict.fromkeys(paths)
        endings = {path: _endings(path) for path in paths}
        for depth in set(map(len, endings.values())):
            group = [path for path, own in endings.items() if len(own) == depth]
            for dropped in range(depth):
                found |= {path: self._first([endings[path][dropped]]) for path in group}
                if any(found[path] is not None for path in group):
                    break
        return [found[path] for path in paths]

    def _first(self, names: Iterable[str]) -> int | None:
        """Label Studio puts eight digits before the name of what is uploaded."""
        forms = (form for name in names for form in (name, re.sub(r"^[0-9a-f]{8}-", "", name)))
        return next((index for index in map(self._names.get, forms) if index is not None), None)

    def _confirmed(self, named: int | None, own: str | None) -> int | None:
        """The image that is the file's `own` picture, or the `named` one if that is its copy."""
        if own is None:
            return named
        if (index := self._by_path.get(os.path.realpath(own))) is not None or named is None:
            return index
        place = self._images[named].image.place
        return named if is_our_picture(own) or filecmp.cmp(own, place, shallow=False) else None


def _endings(path: str) -> list[str]:
    """The path with ever fewer folders."""
    parts = path.replace("\\", "/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _existing(path: str, folders: Iterable[Path]) -> str | None:
    options = (os.path.join(folder, path.replace("\\", "/")) for folder in folders)
    return next(filter(os.path.isfile, options), None)


def _pictures_in(folder: str) -> dict[str, list[str]]:
    """By their names less the extension."""
    pictures: dict[str, list[str]] = {}
    for file in map(Path, listing.entries(glob.escape(folder))):
        if file.suffix[1:].lower() in EXTENSIONS:
            pictures.setdefault(fold(file.stem), []).append(str(file))
    return pictures
