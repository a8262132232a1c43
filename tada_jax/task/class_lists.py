"""The classes of a description that does not list them: from a class file, or its annotations."""

import csv
import itertools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tada_jax.data.annotations.drawings import Document
from tada_jax.data.annotations.shapes import HOLES, IGNORE
from tada_jax.errors import FileError, UserError
from tada_jax.names import fold
from tada_jax.taxonomy import MAX_CLASSES


def from_file(file: Path, background: str | None) -> Any:
    """What `classes` would hold, from CVAT's labelmap.txt, Roboflow's _classes.csv or a list."""
    try:
        lines = [line.strip() for line in file.read_text("utf-8-sig").splitlines()]
    except (OSError, UnicodeError) as error:
        raise UserError(f"takes a list of classes or a UTF-8 file of them: {error}") from error
    lines = [line for line in lines if line and line != IGNORE and not line.startswith("#")]
    if file.suffix.lower() == ".csv":
        pairs = _from_csv(file, lines)
    elif all(coloured := [re.fullmatch(r"(.+?):(\d+, *\d+, *\d+)(:.*)?", line) for line in lines]):
        pairs = [(match[1], match[2]) for match in coloured if match]
    else:
        pairs = [(name, str(index)) for index, name in enumerate(lines)]
    if len({fold(name) for name, _ in pairs}) < len(pairs):
        raise UserError(f"{file} lists a class twice.")
    has_own = background is None or fold(background) in {fold(name) for name, _ in pairs}
    return {name if has_own or name not in HOLES else background: value for name, value in pairs}


def _from_csv(file: Path, lines: list[str]) -> list[tuple[str, str]]:
    delimiter = next((sign for sign in ";\t" if sign in "".join(lines[:1])), ",")
    cells = (
        [cell.strip() for cell in row]
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    )
    header, *rows = [row for row in cells if any(row)] or [[]]
    named = [dict(zip(map(fold, header), row)) for row in rows]
    pairs = [(row.get("class", ""), row.get("pixel value", "")) for row in named]
    if not (pairs and all(name and value for name, value in pairs)):
        raise UserError(f"{file} needs the header `Pixel Value, Class`, then both on each line.")
    return pairs


def from_annotations(documents: Iterable[Document], background: str | None) -> list[str]:
    """The background, then the labels in use, in alphabetical order."""
    spelled, files, typed = dict[str, str](), dict[str, list[str]](), set[str]()
    for document in documents:
        for shape in (shape for page in document.pages for shape in page.shapes):
            if not (name := fold(shape.label)):
                raise FileError(document.file.place, "has a shape without a label.")
            spelled.setdefault(name, shape.label.strip())
            files.setdefault(name, []).append(document.file.place)
            # labelme takes free text, where the other tools offer a list.
            typed |= {name} if document.is_of_one_image and document.pages[0].size else set()
    background = background or next((spelled[name] for name in HOLES if name in spelled), None)
    names = sorted(spelled.keys() - {IGNORE, *HOLES, fold(background or "")})
    by_use = sorted(typed.intersection(names), key=lambda name: (len(files[name]), name))
    for rare, usual in itertools.combinations([*by_use[:MAX_CLASSES], fold(background or "")], 2):
        if _is_a_slip_of(rare, usual):
            raise FileError(
                files[rare][0],
                f"has the label '{spelled[rare]}'. Did you mean '{spelled.get(usual, usual)}'? "
                "If both are classes, list them all under `classes`.",
            )
    return [*filter(None, [background]), *(spelled[name] for name in names)]


def _is_a_slip_of(first: str, second: str) -> bool:
    """Whether one letter is added, changed or swapped. `type a` and `type 2` are not slips."""
    words = [[w for w in re.split(r"[\W\d_]+", name) if len(w) > 1] for name in (first, second)]
    if words[0] == words[1] or max(len(first), len(second)) < 4:
        return False
    shorter = [
        {name, *(name[:i] + name[i + 1 :] for i in range(len(name)))} for name in (first, second)
    ]
    changed = sum(a != b for a, b in zip(first, second))
    if len(first) == len(second):
        return changed == 1 or (sorted(first) == sorted(second) and bool(shorter[0] & shorter[1]))
    return first in shorter[1] or second in shorter[0]
