"""Chooses the settings that a config leaves on AUTO, and refuses those that make no sense."""

import math
import os
from typing import NamedTuple

import jax
from ml_collections import ConfigDict

from tada_jax import methods, models, shipped
from tada_jax.config import AUTO, flatten
from tada_jax.data import resolution, tiles
from tada_jax.data.inventory import Inventory
from tada_jax.data.sizes import MAX_INPUT, MAX_PIXELS, Size
from tada_jax.data.task import Task
from tada_jax.errors import Problems


class Budget(NamedTuple):
    pixels: int  # of an image, unless its shots need more
    steps: int
    batch: int
    crop: int
    cells: int = 0


# By whether the device is a CPU, and whether the method reads features.
BUDGETS = {
    (True, False): Budget(288_000, 600, 2, 168),
    (True, True): Budget(288_000, 1200, 8, 98, 190_000),
    (False, False): Budget(1024 * 512, 3000, 2, 336),
    (False, True): Budget(1024 * 512, 2000, 16, 112, 760_000),
}


def settle(
    config: ConfigDict, task: Task, inventory: Inventory, earlier: ConfigDict | None
) -> ConfigDict:
    """A copy with paths absolute and AUTO replaced. A resumed run keeps its `earlier` choices."""
    config = ConfigDict(config.to_dict(), type_safe=False)
    data, devices = config.data, jax.device_count()
    reads_features = getattr(methods.METHODS.get(config.method.name), "reads_features", False)
    budget = BUDGETS[jax.default_backend() == "cpu", reads_features]

    def target_size() -> Size:
        aspect, own = resolution.typical_size(inventory.target)
        # Where only some instances are marked, they may be strokes, whose width says nothing.
        drawn = [shot for shot in inventory.shots if shot.focus not in task.shots.incomplete]
        classes = len(task.taxonomy.target)
        return resolution.size_of(
            aspect, resolution.working_area(own, drawn, classes, budget.pixels)
        )

    def source_size() -> Size:
        """With as many pixels as the target, so that things come out about as large in both."""
        if not inventory.source:
            return data.target_size
        aspect, own = resolution.typical_size(inventory.source)
        area = min(math.prod(data.target_size), max(budget.pixels, 4 * own))
        return resolution.size_of(aspect, area)

    choices = {
        "steps": lambda: budget.steps,
        "batch": lambda: math.ceil(budget.batch / devices) * devices,
        "model.weights": lambda: models.find(config.model.name).weights,
        "data.target_size": target_size,
        "data.source_size": source_size,
        "data.crop": lambda: min(
            budget.crop, *(max(28, side // 14 * 14) for side in data.target_size)
        ),
        "data.source_range": lambda: task.source.reading.range,
        "data.target_range": lambda: task.target.reading.range,
        "data.cells": lambda: budget.cells or AUTO,
        "checkpoint_every": lambda: min(5000, max(100, config.steps // 5)),
        "keep_checkpoints": lambda: 2,
    }
    for key, choose in choices.items():
        if config[key] == AUTO:
            before = earlier[key] if earlier else AUTO
            config.update_from_flattened_dict({key: choose() if before == AUTO else before})

    file = shipped.locate(config.task, "data")
    config.task = file.stem if file.parent == shipped.ROOT / "data" else str(file)
    if config.data_root:
        config.data_root = os.path.abspath(os.path.expanduser(config.data_root))
    if config.model.weights and os.path.exists(weights := os.path.expanduser(config.model.weights)):
        config.model.weights = os.path.abspath(weights)
    return config


def describe_scale(config: ConfigDict, inventory: Inventory) -> str:
    size, stride = config.data.target_size, models.find(config.model.name).stride
    scale = math.sqrt(math.prod(size) / resolution.typical_size(inventory.target)[1])
    grid, tile = (tiles.tile_shape(size[::-1], side, stride) for side in (0, config.model.tile))
    parts = "whole" if tile == grid else f"in tiles of {tile[1] * stride}x{tile[0] * stride}"
    return f"Working at {size[0]}x{size[1]}, {scale:.2f} times the images' own scale, {parts}"


def validate(config: ConfigDict, problems: Problems) -> None:
    most = MAX_PIXELS if config.model.tile else MAX_INPUT

    def is_size(value: tuple[int, ...]) -> bool:
        return len(value) == 2 and min(value) >= 16 and math.prod(value) <= most

    size = f"a width and a height of 16 or more, and at most {most:,} pixels"
    counts = (
        "steps batch log_every checkpoint_every keep_checkpoints data.zoom data.cells method.rounds"
    )
    shares = "model.frozen_share optimizer.warmup optimizer.stop_at optimizer.teacher_decay"
    rates = "optimizer.backbone_rate optimizer.head_rate optimizer.weight_decay optimizer.power"
    rules = {
        counts: (lambda v: v >= 1, "1 or more"),
        f"{shares} method.relabel_from method.self_training_from": (
            lambda v: 0 <= v <= 1,
            "a share, from 0 to 1",
        ),
        rates: (lambda v: 0 <= v < math.inf, "0 or more"),
        "seed": (lambda v: 0 <= v < 2**32, "from 0 to 2^32 - 1"),
        "method.dropout method.strong_dropout": (lambda v: 0 <= v < 1, "from 0 to below 1"),
        "model.head": (lambda v: v in models.HEADS, " or ".join(models.HEADS)),
        "model.tile": (lambda v: v == 0 or 64 <= v <= 2048, "0, or from 64 to 2048"),
        "data.crop": (lambda v: 16 <= v <= 2048, "from 16 to 2048"),
        "data.source_size data.target_size": (is_size, size),
        "data.source_range data.target_range": (
            lambda v: not v or (len(v) == 2 and -math.inf < v[0] < v[1] < math.inf),
            "the value of black and a higher one of white",
        ),
        "data.score_size": (lambda v: not v or is_size(v), size),
        "profile": (lambda v: not v or (len(v) == 2 and 0 <= v[0] < v[1]), "a first and last step"),
        "model.rates method.betas": (lambda v: v and min(v) > 0, "one or more positive numbers"),
    }
    settings = flatten(config)
    for keys, (holds, expected) in rules.items():
        for key in keys.split():
            if settings.get(key, AUTO) != AUTO and not holds(settings[key]):
                problems.add(f"{key} must be {expected}, not {settings[key]}.")
    if config.method.name == "tada_frozen" and config.model.head != "pixels":
        problems.add("tada_frozen needs --config.model.head=pixels.")
    with problems.caught():
        models.find(config.model.name)
