"""Finds files by patterns such as `train/*_mask.png`, and images by the names that people give."""

import os
import re
from pathlib import Path

from tada_jax.data import listing
from tada_jax.data.annotations import drawings
from tada_jax.data.assets import File
from tada_jax.data.examples import Example
from tada_jax.data.formats import EXTENSIONS
from tada_jax.errors import UserError, some, suggest
from tada_jax.names import fold
from tada_jax.outputs import is_our_picture
from tada_jax.task import yaml_file

_EXTENSION = re.compile(rf"\.({'|'.join(EXTENSIONS)})$", re.IGNORECASE)
_ANY_EXTENSION = re.compile(rf"\.({'|'.join(EXTENSIONS + drawings.EXTENSIONS)})$", re.IGNORECASE)
_DIGITS = re.compile(r"\d+")
_SPELLINGS = {"jpg": "jpe?g", "jpeg": "jpe?g", "tif": "tiff?", "tiff": "tiff?"}


class Names:
    """Finds an example by its name or by the end of its path, with or without the extension."""

    def __init__(self, examples: list[Example]) -> None:
        self._exact = {fold(example.name): i for i, example in enumerate(examples)}
        places = (_EXTENSION.sub("", example.image.place) for example in examples)
        self._parts = [fold(place).replace("\\", "/").split("/") for place in places]
        self._by_ending: dict[int, dict[str, list[int]]] = {}  # by its number of parts

    def of(self, name: str) -> int:
        if (index := self.get(name)) is None:
            raise UserError(f"there is no image '{name}'. {suggest(name, self._exact)}")
        return index

    def of_line(self, line: str) -> int:
        """A line of a split's list, which may go on to name the mask or give a number."""
        firsts = (line[: gap.start()] for gap in re.finditer(r"[\s,;]+", line))
        found = (self.get(name.strip().strip('"')) for name in (line, *firsts) if name.strip())
        index = next((index for index in found if index is not None), None)
        return self.of(line) if index is None else index

    def get(self, name: str) -> int | None:
        whole = fold(name).replace("\\", "/").removeprefix("./").lstrip("/")
        for key in (whole, _EXTENSION.sub("", whole)):
            if key in self._exact:
                return self._exact[key]
            matches = self._with_ending(key)
            if len(matches) > 1:
                raise UserError(f"{len(matches)} images are called '{name}'. Add the subfolder.")
            if matches:
                return matches[0]
        return None

    def _with_ending(self, key: str) -> list[int]:
        if (depth := key.count("/") + 1) not in self._by_ending:
            index = self._by_ending[depth] = {}
            for i, parts in enumerate(self._parts):
                index.setdefault("/".join(parts[-depth:]), []).append(i)
        return self._by_ending[depth].get(key, [])


def find(root: Path, pattern: str, but_not: str | None = None) -> dict[str, File]:
    """The files that match `pattern`, by what its stars match, in natural order.

    Files that also match a more specific pattern `but_not` are left out, so images and their
    masks may share a folder. Without an extension, a pattern takes any picture.
    """
    full = _normalise(root, pattern)
    matcher = _matcher(full)
    other = _normalise(root, but_not) if but_not else ""
    excluded = _matcher(other) if len(other) > len(full) else None
    found: dict[str, tuple[str, File]] = {}
    for entry in listing.entries(listing.literal(os.path.dirname(full))):
        path = entry.path.replace(os.sep, "/")
        if not (match := matcher.fullmatch(path)) or (excluded and excluded.fullmatch(path)):
            continue
        if not entry.is_file():
            raise UserError(f"{path} is a broken link or a folder.")
        name = "/".join([part.strip("/") for part in match.groups() if part])
        twin = found.setdefault(fold(name), (name, File(path)))[1]
        if twin.place == path or is_our_picture(path):  # a mask predicted beside its image
            continue
        if not is_our_picture(twin.place):
            raise UserError(
                f"{twin.place} and {path} have the same name. Remove one, or end the pattern "
                f"'{pattern}' with the extension you mean."
            )
        found[fold(name)] = name, File(path)
    if not found:
        raise UserError(
            f"nothing matches {full}. {_why_empty(Path(full.split('*')[0] + '_').parent)}"
        )
    return dict(sorted(found.values(), key=lambda item: _natural(item[0])))


def _normalise(root: Path, pattern: str) -> str:
    path = Path(os.path.abspath(root / yaml_file.path(pattern)))
    is_file = path.suffix[1:].lower() in drawings.EXTENSIONS
    return (path if is_file or ("*" in pattern and path.name != "**") else path / "*").as_posix()


def _matcher(pattern: str) -> re.Pattern[str]:
    extensions = "|".join(EXTENSIONS)
    if given := _ANY_EXTENSION.search(pattern):
        pattern, extensions = pattern[: given.start()], _SPELLINGS.get(given[1].lower(), given[1])
    body = re.escape(pattern.removesuffix(".*"))
    body = body.replace(r"\*\*/", "((?:[^/]+/){0,})").replace(r"\*", "([^/]*)")
    return re.compile(rf"{body}\.(?:{extensions})", re.IGNORECASE)


def _natural(name: str) -> str:
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name) + "\0" + name


def _why_empty(folder: Path) -> str:
    if folder.is_dir():
        names = sorted(entry.name + "/" * entry.is_dir() for entry in folder.iterdir())
        return f"{folder} holds {some(names) or 'nothing'}. Use **/* to look in subfolders."
    while not folder.parent.is_dir():
        folder = folder.parent
    beside = [entry.name for entry in folder.parent.iterdir() if entry.is_dir()]
    return f"There is no folder {folder}. {suggest(folder.name, beside) if beside else ''}".strip()
