"""YAML as people type it: every value stays text, and every mistake names its place."""

import os
import reprlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from tada_jax.errors import Problems, UserError, suggest
from tada_jax.names import fold

MOST_BYTES = 1_000_000
MOST_DEPTH = 20  # of lists and mappings within each other
MOST_VALUES = 100_000  # with each alias counted as what it stands for

HINTS = {
    "'\\t'": "YAML does not allow tabs there: use spaces.",
    "alias": "Put a pattern that starts with * in quotes.",
    "flow": 'Is a bracket missing, or a colour without its quotes ("#4682b4")?',
    "escape": "Write paths with / rather than \\.",
}


class _Loader(yaml.BaseLoader):
    """Leaves `no` and `007` as they are, and refuses a key given twice instead of dropping one."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._depth = self._values = 0
        self._sizes: dict[int, int] = {}  # the values in each finished node

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        mark, is_alias = self.get_mark(), self.check_event(yaml.AliasEvent)
        self._depth += 1
        if self._depth > MOST_DEPTH:
            raise yaml.MarkedYAMLError(None, None, f"nested more than {MOST_DEPTH} deep", mark)
        before, node = self._values, super().compose_node(parent, index)
        self._depth -= 1
        if is_alias:  # one to an unfinished node would be endless
            self._values += self._sizes.get(id(node), MOST_VALUES)
        else:
            self._values += 1
            self._sizes[id(node)] = self._values - before
        if self._values > MOST_VALUES:
            raise yaml.MarkedYAMLError(None, None, f"more than {MOST_VALUES:,} values", mark)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value:
            if (name := fold(key.value if isinstance(key.value, str) else "")) in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"'{key.value}' is given twice", key.start_mark
                )
            seen.add(name)
        return super().construct_mapping(node, deep)


def read(path: Path) -> Any:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise UserError(f"{path} is over the limit of {MOST_BYTES // 10**6} MB for YAML.")
        return yaml.load(path.read_bytes(), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        said = f"{error.context or ''} {error.problem}".strip()
        hint = next((hint for sign, hint in HINTS.items() if sign in said), "")
        if "\N{NO-BREAK SPACE}".encode() in path.read_bytes():
            hint = "The file has non-breaking spaces, as pasted from a web page. Retype them."
        raise UserError(f"{path}, line {line}: {said}. {hint}".strip()) from error
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}.") from error


def mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UserError(f"expected `key: value` pairs, found {reprlib.repr(value)}.")
    return value


def section(value: Any, keys: Iterable[str], place: str, problems: Problems) -> dict[str, Any]:
    """`value`'s entries under the known `keys`. Any other key is a problem."""
    found = {}
    with problems.caught(place):
        for key, entry in mapping(value).items():
            if fold(key) in keys:
                found[fold(key)] = entry
            else:
                problems.add(f"{place}: unknown key '{key}'. {suggest(key, keys)}")
    return found


def text(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise UserError(f"expected one value, found {reprlib.repr(value) if value else 'nothing'}.")
    return value


def texts(value: Any) -> list[str]:
    """A list, or a single value as a list of one."""
    return [text(item) for item in (value if isinstance(value, list) else [value])]


def path(value: Any) -> Path:
    return Path(os.path.expanduser(text(value).replace("\\", "/")))


def whole_number(value: Any) -> int:
    if not text(value).isdecimal() or len(value) > 9:
        raise UserError(f"expected a whole number below a billion, found {reprlib.repr(value)}.")
    return int(value)
