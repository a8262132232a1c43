"""Types for settings and for methods' options, each with the values that it may take."""

import math
from collections.abc import Callable, Collection
from typing import Annotated, Any, NamedTuple

from tada_jax.errors import UserError, suggest

# A value that is chosen from the data and the device when training starts. It is typed Any so that
# a setting's declared type can be the one that it has from then on.
AUTO: Any = "auto"


class Bounds(NamedTuple):
    holds: Callable[[Any], bool]
    expected: str  # reads on from "must be"

    def check(self, key: str, value: Any) -> None:
        if not self.holds(value):
            raise UserError(f"{key} must be {self.expected}, not {value}.")


class OneOf(NamedTuple):
    names: Collection[str]

    def check(self, key: str, value: str) -> None:
        if value not in self.names:
            raise UserError(f"unknown {key} '{value}'. {suggest(value, self.names)}")


ONE_OR_MORE = Bounds(lambda value: value >= 1, "1 or more")
POSITIVES = Bounds(lambda values: values and min(values) > 0, "one or more positive numbers")

Count = Annotated[int, ONE_OR_MORE]
Share = Annotated[float, Bounds(lambda value: 0 <= value <= 1, "a share, from 0 to 1")]
Dropout = Annotated[float, Bounds(lambda value: 0 <= value < 1, "from 0 to below 1")]
Rate = Annotated[float, Bounds(lambda value: 0 <= value < math.inf, "0 or more")]
