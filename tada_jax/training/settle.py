"""Chooses the settings that a config leaves on AUTO, and refuses those that make no sense."""

import math
import os

import jax
import numpy as np
from ml_collections import ConfigDict

from tada_jax import models, shipped
from tada_jax.config import AUTO, flatten
from tada_jax.data.inventory import Inventory
from tada_jax.data.labels import Example
from tada_jax.data.sizes import MAX_INPUT, Size
from tada_jax.errors import Problems

# Pixels an image, the crop's side, and steps.
ON_CPU = (288_000, 168, 600)
ON_ACCELERATOR = (1024 * 512, 336, 3000)


def settle(config: ConfigDict, inventory: Inventory, earlier: ConfigDict | None) -> ConfigDict:
    """A copy with paths absolute and AUTO replaced. A resumed run keeps its `earlier` choices."""
    pixels, crop, steps = ON_CPU if jax.default_backend() == "cpu" else ON_ACCELERATOR
    config = ConfigDict(config.to_dict(), type_safe=False)
    data = config.data
    choices = {
        "steps": lambda: steps,
        "batch": lambda: max(2, jax.device_count()),
        "model.weights": lambda: models.find(config.model.name).weights,
        "data.source_size": lambda: typical_size(inventory.source, crop**2, pixels),
        "data.target_size": lambda: typical_size(inventory.target, crop**2, pixels),
        "data.crop": lambda: min(crop, *(max(14, side // 14 * 14) for side in data.target_size)),
        "checkpoint_every": lambda: min(5000, max(100, config.steps // 5)),
        "keep_checkpoints": lambda: 2,
    }
    for key, choose in choices.items():
        if config[key] == AUTO:
            before = earlier[key] if earlier else AUTO
            config.update_from_flattened_dict({key: choose() if before == AUTO else before})

    task = shipped.locate(config.task, "data")
    config.task = task.stem if task.parent == shipped.ROOT / "data" else str(task)
    if config.data_root:
        config.data_root = os.path.abspath(os.path.expanduser(config.data_root))
    if config.model.weights and os.path.exists(weights := os.path.expanduser(config.model.weights)):
        config.model.weights = os.path.abspath(weights)
    return config


def typical_size(examples: list[Example], least: int, most: int) -> Size:
    """The median shape of a few images, scaled to within `least` and `most` pixels."""
    sizes = np.array([example.image.size() for example in examples[:: len(examples) // 32 + 1]])
    aspects, area = np.sort(sizes[:, 0] / sizes[:, 1]), np.median(sizes.prod(1))
    aspect, area = aspects[len(aspects) // 2], np.clip(area, least, most)
    width, height = (max(1, round(math.sqrt(area * a) / 14)) * 14 for a in (aspect, 1 / aspect))
    return width, height


def validate(config: ConfigDict, problems: Problems) -> None:
    def is_size(value: tuple[int, ...]) -> bool:
        return len(value) == 2 and min(value) >= 16 and math.prod(value) <= MAX_INPUT

    size = f"a width and a height of 16 or more, and at most {MAX_INPUT:,} pixels"
    counts = "steps batch log_every checkpoint_every keep_checkpoints data.zoom method.rounds"
    shares = "model.frozen_share optimizer.warmup optimizer.stop_at optimizer.teacher_decay"
    rates = "optimizer.backbone_rate optimizer.head_rate optimizer.weight_decay optimizer.power"
    rules = {
        counts: (lambda v: v >= 1, "1 or more"),
        f"{shares} method.relabel_from": (lambda v: 0 <= v <= 1, "a share, from 0 to 1"),
        rates: (lambda v: 0 <= v < math.inf, "0 or more"),
        "seed": (lambda v: 0 <= v < 2**32, "from 0 to 2^32 - 1"),
        "data.crop": (lambda v: 16 <= v <= 2048, "from 16 to 2048"),
        "data.source_size data.target_size": (is_size, size),
        "data.score_size": (lambda v: not v or is_size(v), size),
        "profile": (lambda v: not v or (len(v) == 2 and 0 <= v[0] < v[1]), "a first and last step"),
        "model.rates method.betas": (lambda v: v and min(v) > 0, "one or more positive numbers"),
    }
    settings = flatten(config)
    for keys, (holds, expected) in rules.items():
        for key in keys.split():
            if settings.get(key, AUTO) != AUTO and not holds(settings[key]):
                problems.add(f"{key} must be {expected}, not {settings[key]}.")
    with problems.caught():
        models.find(config.model.name)
