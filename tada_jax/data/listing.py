"""Walks the folders that a pattern names. Both splits and `predict` find their pictures here."""

import fnmatch
import os
import re
from collections.abc import Iterator
from pathlib import Path

_ESCAPED = re.compile(r"\[([\[?*])\]")


def entries(folders: str) -> Iterator[os.DirEntry[str]]:
    """What is in the folders that match an absolute glob, less hidden files and macOS's clutter.

    A folder is listed once, however many links lead to it, and by its own name if it can be.
    """
    anchor, *parts = Path(folders).parts
    matched = [anchor]
    for part in parts:
        if part == "**":
            matched = _with_descendants(matched)
        elif "*" in part or re.search(r"[?\[]", _ESCAPED.sub("", part)):
            within = (entry for folder in matched for entry in _visible(folder))
            matched = [e.path for e in within if fnmatch.fnmatch(e.name, part) and _is_folder(e)]
        else:
            matched = [os.path.join(folder, _ESCAPED.sub(r"\1", part)) for folder in matched]
        matched = list(filter(os.path.isdir, matched))
    for folder in matched:
        yield from _visible(folder)


def literal(path: str) -> str:
    """A glob that matches only itself, except for its stars."""
    return path.replace("[", "[[]").replace("?", "[?]")


def _with_descendants(folders: list[str]) -> list[str]:
    found: dict[str, str] = {}  # by real path
    plain, links = list(folders), list[str]()
    while plain or links:
        folder = (plain or links).pop()
        if (real := os.path.realpath(folder)) not in found:
            found[real] = folder
            for entry in filter(_is_folder, _visible(folder)):
                if not entry.is_symlink():
                    plain.append(entry.path)
                elif not Path(real).is_relative_to(os.path.realpath(entry.path)):  # not back up
                    links.append(entry.path)
    return sorted(found.values())


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()


def _visible(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as listed:
        return [e for e in listed if not e.name.startswith(".") and e.name != "__MACOSX"]
