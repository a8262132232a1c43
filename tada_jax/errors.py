"""Mistakes that a user can mend, as opposed to bugs."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator, Sequence


class UserError(Exception):
    """A mistake in the input. The command prints the message and no traceback."""


class Interrupted(KeyboardInterrupt):
    """Training stopped for a signal, after saving."""

    def __init__(self, signal: int, message: str) -> None:
        super().__init__(message)
        self.signal = signal


class FileError(UserError):
    """A mistake in one file. Files with the same `reason` are reported together."""

    def __init__(self, file: object, reason: str) -> None:
        super().__init__(f"{file}: {reason}")
        self.file, self.reason = str(file), reason


class Problems:
    """Collects mistakes, so that a user hears of all of them at once."""

    def __init__(self) -> None:
        self._files: dict[str, dict[str, None]] = {}  # by message

    def add(self, message: str, file: str | None = None) -> None:
        self._files.setdefault(message, {}).update({file: None} if file else {})

    @property
    def found(self) -> list[str]:
        return [
            f"{some(list(files))}: {message}" if files else message
            for message, files in self._files.items()
        ]

    @contextlib.contextmanager
    def caught(self, place: str = "") -> Iterator[None]:
        """Notes a `UserError` raised in the block, and carries on after the block."""
        try:
            yield
        except FileError as error:
            self.add(error.reason, error.file)
        except UserError as error:
            self.add(f"{place}: {error}" if place else str(error))

    def raise_any(self) -> None:
        if len(self.found) == 1:
            raise UserError(self.found[0])
        if self.found:
            raise UserError("\n- ".join([f"{len(self.found)} problems:", *self.found]))


def suggest(name: str, valid: Iterable[str]) -> str:
    """The sentence that follows "unknown name": the nearest valid one, or else all of them."""
    folded = {option.casefold(): option for option in valid}
    if nearest := difflib.get_close_matches(name.casefold(), folded, n=1):
        return f"Did you mean '{folded[nearest[0]]}'?"
    return f"Choose from: {some(list(folded.values()), 30)}."


def some(names: Sequence[object], most: int = 3) -> str:
    """The first few of `names`, and how many were left out."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest
