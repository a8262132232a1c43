"""Chooses the settings that a config leaves on auto."""

import math
import os
from collections.abc import Callable
from typing import NamedTuple

import jax

from tada_jax import builtin, methods, models
from tada_jax.bounds import AUTO
from tada_jax.config import working_size
from tada_jax.config.settings import Settings
from tada_jax.data import tiles
from tada_jax.data.sizes import Size
from tada_jax.task.inventory import Inventory
from tada_jax.task.task_file import Task


class Budget(NamedTuple):
    pixels: int  # of an image, unless its shots need more
    steps: int
    batch: int
    crop: int
    cells: int = 0
    # If given, the working size is this share of the usual one, whatever the shots. A size that
    # followed them would change with a new one, and outdate all cached features.
    fixed_area: float = 0


# By the kind of method, for a CPU and for an accelerator.
BUDGETS = {
    "fine-tuning": (Budget(288_000, 600, 2, 168), Budget(1024 * 512, 3000, 2, 336)),
    "frozen": (Budget(288_000, 1200, 8, 98, 190_000), Budget(1024 * 512, 2000, 16, 112, 760_000)),
    "quick": (
        Budget(288_000, 300, 8, 70, 50_000, 0.7),
        Budget(1024 * 512, 600, 16, 112, 200_000, 0.7),
    ),
}


def resolve(
    settings: Settings, task: Task, inventory: Inventory, earlier: Settings | None
) -> Settings:
    """With paths absolute and auto replaced. A resumed run keeps its `earlier` choices."""
    values, before = settings.flat(), earlier.flat() if earlier else {}
    devices, network = jax.device_count(), models.find(settings.model.name)
    on_cpu, stride = jax.default_backend() == "cpu", network.stride
    name = settings.method["name"]
    kind = "frozen" if methods.reads_features(name) else "fine-tuning"
    budget = BUDGETS["quick" if name == "quick" else kind][0 if on_cpu else 1]

    def target_size() -> Size:
        aspect, own = working_size.typical_size(inventory.target)
        # Where only some instances are marked, they may be strokes, whose width says nothing.
        drawn = [shot for shot in inventory.shots if shot.is_complete]
        drawn, share = ([], budget.fixed_area) if budget.fixed_area else (drawn, 1)
        area = working_size.working_area(own, drawn, len(task.taxonomy.target), budget.pixels)
        return working_size.size_of(aspect, share * area, stride)

    def source_size() -> Size:
        """With as many pixels as the target, so that things come out about as large in both."""
        if not inventory.source:
            return values["data.target_size"]
        aspect, own = working_size.typical_size(inventory.source)
        area = min(math.prod(values["data.target_size"]), max(budget.pixels, 4 * own))
        return working_size.size_of(aspect, area, stride)

    def crop() -> int:
        return min(budget.crop, max(2, min(values["data.target_size"]) // stride) * stride)

    def aim_shots() -> bool:
        """The paper's crops cover half of an image. Smaller ones would mostly miss the class."""
        return 2 * values["data.crop"] ** 2 < math.prod(values["data.target_size"])

    choices: dict[str, Callable[[], object]] = {  # later ones depend on earlier ones
        "steps": lambda: budget.steps,
        "batch": lambda: math.ceil(budget.batch / devices) * devices,
        "model.weights": lambda: network.weights,
        "data.target_size": target_size,
        "data.source_size": source_size,
        "data.crop": crop,
        "data.aim_shots": aim_shots,
        "data.source_range": lambda: task.source.reading.range,
        "data.target_range": lambda: task.target.reading.range,
        "data.cells": lambda: budget.cells or AUTO,
        "log_every": lambda: min(100, max(1, values["steps"] // 40)),
        "checkpoint_every": lambda: min(5000, max(100, values["steps"] // 5)),
        "keep_checkpoints": lambda: 2,
    }
    for key, choose in choices.items():
        if values[key] == AUTO:
            values[key] = choose() if before.get(key, AUTO) == AUTO else before[key]

    file = builtin.locate(settings.task, "data")
    values["task"] = file.stem if file.parent == builtin.ROOT / "data" else str(file)
    if settings.data_root:
        values["data_root"] = os.path.abspath(os.path.expanduser(settings.data_root))
    if os.path.exists(weights := os.path.expanduser(values["model.weights"])):
        values["model.weights"] = os.path.abspath(weights)
    return settings.changed(values)


def describe_scale(settings: Settings, inventory: Inventory) -> str:
    size, stride = settings.data.target_size, models.find(settings.model.name).stride
    scale = math.sqrt(math.prod(size) / working_size.typical_size(inventory.target)[1])
    grid, tile = (tiles.tile_shape(size[::-1], side, stride) for side in (0, settings.model.tile))
    parts = "whole" if tile == grid else f"in tiles of {tile[1] * stride}x{tile[0] * stride}"
    return f"Working at {size[0]}x{size[1]}, {scale:.2f} times the images' own scale, {parts}"
