"""Every setting, with its type, its bounds and its resume rule.

The defaults are those of the TADA paper, and docs/configuration.md explains each.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Annotated, Any

from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from tada_jax import methods, models
from tada_jax.bounds import AUTO, ONE_OR_MORE, POSITIVES, Bounds, Count, OneOf, Rate, Share
from tada_jax.config.fields import Field, Mark
from tada_jax.data.colours import Range
from tada_jax.data.sizes import MAX_INPUT, MAX_PIXELS, Size
from tada_jax.errors import Problems, UserError, suggest

AUTOMATIC, MAY_CHANGE, FOR_EVALUATE = Mark


def _is_size(value: tuple[int, ...]) -> bool:
    return len(value) == 2 and min(value) >= 16 and math.prod(value) <= MAX_PIXELS


def _is_interval(value: tuple[float, ...]) -> bool:
    return len(value) == 2 and -math.inf < value[0] < value[1] < math.inf


SIZE = Bounds(_is_size, f"a width and a height of 16 or more, and at most {MAX_PIXELS:,} pixels")
SIZE_OR_NONE = Bounds(lambda v: not v or _is_size(v), SIZE.expected)
RANGE = Bounds(lambda v: not v or _is_interval(v), "the value of black and a higher one of white")
STEPS = Bounds(lambda v: not v or (_is_interval(v) and v[0] >= 0), "a first and last step")


@dataclasses.dataclass(frozen=True)
class Data:
    source_size: Annotated[Size, SIZE, AUTOMATIC] = (1280, 720)
    target_size: Annotated[Size, SIZE, AUTOMATIC, FOR_EVALUATE] = (1024, 512)
    source_range: Annotated[Range, RANGE, AUTOMATIC] = AUTO
    target_range: Annotated[Range, RANGE, AUTOMATIC] = AUTO
    crop: Annotated[int, Bounds(lambda v: 16 <= v <= 2048, "from 16 to 2048"), AUTOMATIC] = 512
    score_size: Annotated[tuple[int, ...], SIZE_OR_NONE, MAY_CHANGE, FOR_EVALUATE] = ()
    shots: str = ""
    shot_list: Annotated[str, MAY_CHANGE] = ""  # the shots themselves are compared
    labelled: str = ""
    flip: bool = False
    zoom: Annotated[float, ONE_OR_MORE] = 1.0
    aim_shots: Annotated[bool, AUTOMATIC] = AUTO
    rare_classes: bool = False
    cells: Annotated[Count, AUTOMATIC] = AUTO
    cache: Annotated[str, MAY_CHANGE, FOR_EVALUATE] = AUTO


@dataclasses.dataclass(frozen=True)
class Model:
    name: Annotated[str, OneOf(models.MODELS)] = "resnet101"
    weights: Annotated[str, AUTOMATIC] = AUTO
    head: Annotated[str, OneOf(models.HEADS)] = "plain"
    tile: Annotated[int, Bounds(lambda v: v == 0 or 64 <= v <= 2048, "0, or from 64 to 2048")] = 0
    rates: Annotated[tuple[int, ...], POSITIVES] = (6, 12, 18, 24)
    auxiliary: bool = False
    cosine: bool = False
    frozen_share: Share = 0.0
    dtype: Annotated[str, OneOf((AUTO, "bfloat16", "float32"))] = AUTO
    remat: Annotated[bool, MAY_CHANGE] = False


@dataclasses.dataclass(frozen=True)
class Optimizer:
    name: Annotated[str, OneOf(("sgd", "adam", "adamw"))] = "sgd"
    backbone_rate: Rate = 2.5e-4
    head_rate: Rate = 2.5e-3
    weight_decay: Rate = 5e-4
    warmup: Share = 0.0
    power: Rate = 0.9
    stop_at: Share = 1.0
    teacher_decay: Share = 0.99


@dataclasses.dataclass(frozen=True)
class Settings:
    """A config once it has been read. Code inside the package takes this, never a ConfigDict."""

    data: Data
    model: Model
    optimizer: Optimizer
    method: dict[str, Any]  # its `name`, and the options that its class declares

    task: Annotated[str, MAY_CHANGE, FOR_EVALUATE] = ""  # the files themselves are compared
    data_root: Annotated[str, MAY_CHANGE, FOR_EVALUATE] = ""
    steps: Annotated[Count, AUTOMATIC] = 250_000
    seed: Annotated[int, Bounds(lambda v: 0 <= v < 2**32, "from 0 to 2^32 - 1")] = 0
    batch: Annotated[Count, AUTOMATIC] = AUTO
    score_teacher: bool = False
    log_every: Annotated[Count, AUTOMATIC, MAY_CHANGE] = AUTO
    val_points: Annotated[int, Bounds(lambda v: v >= 0, "0 or more"), MAY_CHANGE] = 8
    checkpoint_every: Annotated[Count, AUTOMATIC, MAY_CHANGE] = AUTO
    keep_checkpoints: Annotated[Count, AUTOMATIC, MAY_CHANGE] = AUTO
    profile: Annotated[tuple[int, ...], STEPS, MAY_CHANGE] = ()

    def flat(self) -> dict[str, Any]:
        """By dotted key."""
        return flatten(dataclasses.asdict(self))

    def changed(self, values: Mapping[str, object]) -> "Settings":
        """A copy with the values of these dotted keys."""
        given, problems = self.flat() | dict(values), Problems()
        settings = _build(given, problems)
        problems.raise_any()
        return settings


SECTIONS = {"data": Data, "model": Model, "optimizer": Optimizer}
FIELDS = {
    prefix + field.name: Field.of(field)
    for prefix, section in [("", Settings), *((f"{k}.", v) for k, v in SECTIONS.items())]
    for field in dataclasses.fields(section)
    if field.default is not dataclasses.MISSING
}


def marked(mark: Mark) -> list[str]:
    return [key for key, field in FIELDS.items() if mark in field.marks]


def fields_with(method: str) -> dict[str, Field]:
    """Every key that a config for this method may have."""
    own = {f"method.{field.name}": Field.of(field) for field in methods.options(method)}
    return FIELDS | {"method.name": Field(str, method, ())} | own


def flatten(config: ConfigDict | dict[str, Any]) -> dict[str, Any]:
    return flatten_dict(config.to_dict() if isinstance(config, ConfigDict) else config, sep=".")


def read(config: ConfigDict, problems: Problems) -> Settings:
    """A value that is a mistake goes to `problems`, and its default stands in."""
    values = flatten(config)
    methods.find(values.get("method.name", ""))
    return _build(values, problems)


def from_json(stored: dict[str, Any]) -> Settings:
    """A key that is newer than the stored ones has its default, and an unknown one is dropped."""
    values, problems = flatten(stored), Problems()
    settings = _build({k: v for k, v in values.items() if k in FIELDS or "method." in k}, problems)
    problems.raise_any()
    return settings


def _build(values: dict[str, Any], problems: Problems) -> Settings:
    name = values["method.name"]
    if name in methods.METHODS:
        fields = fields_with(name)
    else:  # a workdir opens without the file that defined its method
        own = {k: Field(type(v), v, ()) for k, v in values.items() if k.startswith("method.")}
        fields = FIELDS | own
    typed = {key: field.default for key, field in fields.items()}
    for key, value in values.items():
        with problems.caught():
            if key not in fields:
                raise unknown_key(key, fields)
            typed[key] = fields[key].read(key, value)
    nested = unflatten_dict(typed, sep=".")
    settings = Settings(**nested | {key: kind(**nested[key]) for key, kind in SECTIONS.items()})
    _check_together(settings, problems)
    return settings


def unknown_key(key: str, fields: dict[str, Field]) -> UserError:
    advice = " A method is chosen as a variant, as in --config=NAME:METHOD."
    return UserError(
        f"unknown config key '{key}'. {suggest(key, fields)}{advice * key.startswith('method.')}"
    )


def _check_together(settings: Settings, problems: Problems) -> None:
    """The rules that span several settings."""
    for key in ("source_size", "target_size"):
        size = getattr(settings.data, key)
        if size != AUTO and not settings.model.tile and math.prod(size) > MAX_INPUT:
            problems.add(f"data.{key} must be at most {MAX_INPUT:,} pixels without model.tile.")
    name = settings.method["name"]
    if methods.reads_features(name) and settings.model.head != "pixels":
        problems.add(f"{name} needs --config.model.head=pixels.")
