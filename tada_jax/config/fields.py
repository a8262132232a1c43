"""Reads a typed value from text, as a dataclass field declares it."""

import contextlib
import dataclasses
import enum
from typing import Annotated, Any, ForwardRef, NamedTuple, get_args, get_origin

from tada_jax.bounds import AUTO, Bounds, OneOf
from tada_jax.errors import UserError

EXPECTED = {bool: "true or false", int: "a whole number", float: "a number"}


class Mark(enum.Enum):
    """What a field's `Annotated` may say of it, beside its bounds."""

    AUTOMATIC = "it may be auto"
    MAY_CHANGE = "a run may resume with another value, since it computes the same"
    FOR_EVALUATE = "`evaluate` may override it"


class Field(NamedTuple):
    kind: Any  # str, bool, int, float, or a tuple of numbers
    default: Any
    marks: tuple[Any, ...]

    @classmethod
    def of(cls, field: dataclasses.Field) -> "Field":
        kind, *marks = get_args(field.type) if get_origin(field.type) is Annotated else [field.type]
        # The type is only text under `from __future__ import annotations`, or if it is not defined.
        kind = type(field.default) if isinstance(kind, str | ForwardRef) else kind
        return cls(kind, field.default, tuple(marks))

    def parse(self, key: str, value: object) -> Any:
        """The value as this field's kind, from that or from the command line's text."""
        text, kind = str(value), get_origin(self.kind) or self.kind
        if kind is str or self._is_auto(text):
            return text
        with contextlib.suppress(KeyError, ValueError, OverflowError):
            if kind is bool:
                return {"true": True, "false": False}[text.lower()]
            if kind is tuple:
                parts = text.lower().strip("()[] ").replace("x", ",").split(",")
                item = (*get_args(self.kind), float)[0]
                return tuple(item(part) for part in parts if part.strip())
            if kind not in EXPECTED:  # a method's own kind, which only Python can give
                return value
            if float(text) == kind(float(text)):
                return kind(float(text))
        expected = EXPECTED.get(kind, "numbers, as in 1024,512")
        raise UserError(f"{key} takes {expected}, not '{text}'.")

    def read(self, key: str, value: object) -> Any:
        """`parse`, and then within the bounds."""
        parsed = self.parse(key, value)
        for mark in self.marks:
            if isinstance(mark, Bounds | OneOf) and not self._is_auto(parsed):
                mark.check(key, parsed)
        return parsed

    def _is_auto(self, value: object) -> bool:
        return Mark.AUTOMATIC in self.marks and value == AUTO
