"""Names as people type them: of classes, keys and files."""

import unicodedata
from collections.abc import Iterable

from tada_jax.errors import UserError, suggest


def fold(name: str) -> str:
    """The form in which names compare, whatever their case, spacing and coding of accents."""
    name = unicodedata.normalize("NFC", name).casefold()
    return name if name.isalnum() else " ".join(name.split())


def index_of(name: str, names: Iterable[str], what: str = "class") -> int:
    names = list(names)
    for index, known in enumerate(names):
        if fold(known) == fold(name):
            return index
    raise UserError(f"unknown {what} '{name}'. {suggest(name, names)}")
