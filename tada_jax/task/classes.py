"""A description's `classes`, `ignore`, `merge`, `drop` and `background`."""

import dataclasses
import re
from typing import Any, NamedTuple

from tada_jax.data.annotations.decoders import CHANNELS, Encoding
from tada_jax.data.annotations.shapes import HOLES
from tada_jax.errors import Problems, UserError
from tada_jax.names import fold, index_of
from tada_jax.task import yaml_file
from tada_jax.taxonomy import MAX_CLASSES, UNLABELLED, Colour, distinct_colour


class Value(NamedTuple):
    number: int  # an id, or 0xRRGGBB
    is_colour: bool

    def __str__(self) -> str:
        return f"#{self.number:06x}" if self.is_colour else str(self.number)


class Classes(NamedTuple):
    names: tuple[str, ...]
    colours: tuple[Colour, ...]
    encoding: Encoding
    sound: bool  # whether masks can be read by it


def parse(fields: dict[str, Any], is_drawn: bool, place: str, problems: Problems) -> Classes:
    """What can be made of the fields. Their mistakes go to `problems`.

    If some labels are drawn, a class that is called background is the `background`.
    """
    listed: dict[str, Any] = {}
    known_problems = len(problems.found)
    with problems.caught(f"{place}.classes"):
        given = fields.get("classes", "")
        if isinstance(given, list):  # names alone stand for the ids 0, 1, 2, ...
            given = {name: str(index) for index, name in enumerate(yaml_file.texts(given))}
        listed = yaml_file.mapping(given)
    # Where no class has a single id, three numbers are a colour rather than three ids.
    triples = not any(isinstance(entry, str) and entry.isdecimal() for entry in listed.values())
    triples &= all(len(entry) == 3 for entry in listed.values() if _is_numbers(entry))

    values: dict[str, list[Value]] = {name: [] for name in listed}
    for name, entry in listed.items():
        with problems.caught(f"{place}.classes.{name}"):
            values[name] = _values(entry, triples)
    ignored: list[Value] = []
    no_data: list[float] = []
    with problems.caught(f"{place}.ignore"):
        entries = entry if isinstance(entry := fields.get("ignore", []), list) else [entry]
        no_data = [
            float(entry.replace(".n", "n").replace(".N", "n"))
            for entry in entries
            if _is_no_data(entry)
        ]
        ignored = _values([entry for entry in entries if not _is_no_data(entry)], triples)
    by_name = {name: own[0] for name, own in values.items() if own}
    colours = {name: own[0].number for name, own in values.items() if own and own[0].is_colour}
    with problems.caught(f"{place}.colours"):
        for name, entry in yaml_file.mapping(fields.get("colours", {})).items():
            colours[_spelled(name, values)] = _values(entry or "", True)[0].number

    with problems.caught(f"{place}.drop"):
        for name in yaml_file.texts(fields.get("drop", [])):
            ignored += values.pop(_spelled(name, values))
    with problems.caught(f"{place}.merge"):
        for name, parts in yaml_file.mapping(fields.get("merge", {})).items():
            parts = [_spelled(part, values) for part in yaml_file.texts(parts)]
            values = _merged(values, name, parts)
            if parts and parts[0] in colours:
                colours.setdefault(name, colours[parts[0]])

    encoding = Encoding((), False)
    with problems.caught(place):
        encoding = _encoding(values, ignored, fields.get("channel"))
        indices = dict(encoding.values)  # after merging and dropping
        names = tuple((name, indices[value.number]) for name, value in by_name.items())
        encoding = dataclasses.replace(encoding, no_data=tuple(no_data), names=names)
    usual = next((name for name in values if is_drawn and fold(name) in HOLES), None)
    if (background := fields.get("background", usual)) and values:
        with problems.caught(f"{place}.background"):
            index = index_of(yaml_file.text(background), values)
            encoding = dataclasses.replace(encoding, background=index)
    rgb = [colours.get(name) for name in values]
    return Classes(
        tuple(values),
        tuple(
            distinct_colour(i) if c is None else (c >> 16, c >> 8 & 255, c & 255)
            for i, c in enumerate(rgb)
        ),
        encoding,
        len(problems.found) == known_problems,
    )


def _spelled(name: str, values: dict[str, list[Value]]) -> str:
    return list(values)[index_of(name, values)]


def _merged(values: dict[str, list[Value]], name: str, parts: list[str]) -> dict[str, list[Value]]:
    """`parts` as one class, which takes the place of the first of them."""
    merged: dict[str, list[Value]] = {}
    for known, own in values.items():
        joins = known in parts or fold(known) == fold(name)
        merged.setdefault(name if joins else known, []).extend(own)
    return merged


def _is_numbers(entry: Any) -> bool:
    return isinstance(entry, list) and all(str(item).isdecimal() for item in entry)


def _is_no_data(entry: Any) -> bool:
    """Whether it is a number that cannot be an id, as maps use for pixels without data."""
    pattern = r"\.?nan|-?inf|-?\d{1,40}(\.\d*)?(e[-+]?\d{1,3})?"
    is_number = isinstance(entry, str) and re.fullmatch(pattern, entry, re.IGNORECASE)
    return bool(is_number) and not (entry.isdecimal() and int(entry) < 2**16)


def _values(entry: Any, triples: bool) -> list[Value]:
    if triples and _is_numbers(entry) and len(entry) == 3:
        entry = ",".join(entry)
    if isinstance(entry, list):
        return [value for item in entry for value in _values(item or "", True)]
    if entry == "":
        raise UserError('has no value. A colour needs quotes, as in "#4682b4": # starts a comment.')
    entry = yaml_file.text(entry)
    if entry.isdecimal() and len(entry) < 9 and int(entry) < 2**16:
        return [Value(int(entry), False)]
    if re.fullmatch(r"#[0-9a-fA-F]{6}", entry):
        return [Value(int(entry[1:], 16), True)]
    rgb = re.fullmatch(r"\(?(\d{1,3}), *(\d{1,3}), *(\d{1,3})\)?", entry)
    if rgb and max(map(int, rgb.groups())) < 256:
        return [Value(int.from_bytes(map(int, rgb.groups())), True)]
    raise UserError(
        f"'{entry[:40]}' is neither an id from 0 to 65535 nor a colour such as \"#4682b4\"."
    )


def _encoding(values: dict[str, list[Value]], ignored: list[Value], channel: Any) -> Encoding:
    if len(values) > MAX_CLASSES:
        raise UserError(f"{len(values)} classes are over the limit of {MAX_CLASSES}.")
    owners: dict[Value, str] = {}
    for name, own in (*values.items(), ("ignore", ignored)):
        for value in own:
            if owners.setdefault(value, name) != name:
                raise UserError(f"{value} is listed under both '{owners[value]}' and '{name}'.")
    kinds = {value.is_colour for value in owners}
    if len(kinds) > 1:
        raise UserError("ids and colours are mixed in `classes` and `ignore`. Use one kind.")
    if channel is not None:
        channel = CHANNELS[index_of(yaml_file.text(channel), CHANNELS, "channel")]
    pairs = [(value.number, i) for i, own in enumerate(values.values()) for value in own]
    pairs += [(value.number, UNLABELLED) for value in ignored]
    return Encoding(tuple(pairs), True in kinds, channel)
