"""Lets the command that began a run in an earlier release go on with it."""

import dataclasses
import os
import zlib

from tada_jax import recipes
from tada_jax.config.settings import Settings, flatten
from tada_jax.console import log
from tada_jax.data.assets import Asset, File
from tada_jax.data.examples import Example
from tada_jax.data.tfds import Record
from tada_jax.run.workdir import FIXED_IN_FORMAT_1, Workdir
from tada_jax.task.inventory import Inventory, digest

# The settings whose default for a method has changed since format 1.
NEW_DEFAULTS = {
    "cutmix": ["data.flip", "optimizer.name", "optimizer.power"],
    "dst_cbc": ["data.flip", "data.zoom"],
    "iast": ["data.flip", "data.zoom"]
    + [f"optimizer.{key}" for key in ("name", "backbone_rate", "head_rate", "weight_decay")],
}


def as_begun(settings: Settings, run: Workdir) -> Settings:
    """`settings`, with the defaults that have changed since `run` began put back."""
    if not run.has("config.json") or run.format > 1 or not (earlier := run.earlier_settings()):
        return settings
    before = earlier.flat()
    kept = ["model.head", "model.tile", "data.source_range", "data.target_range", "data.cells"]
    if (earlier.method["name"], settings.method["name"]) == ("tada_plus", "tada_frozen"):
        log.info("The run began with tada_plus, and goes on with it")
        # What the command sets itself stays, so that a changed value is still refused.
        usual = flatten(recipes.short_run("", "tada_frozen", earlier.model.name))
        given = {k: v for k, v in settings.flat().items() if v != usual[k] and k in before}
        settings = dataclasses.replace(settings, method=earlier.method, optimizer=earlier.optimizer)
        settings = settings.changed(given)
        kept += ["model.frozen_share", "data.aim_shots"]
    if (name := earlier.method["name"]) == settings.method["name"] and name in FIXED_IN_FORMAT_1:
        usual, now = flatten(recipes.paper("", name)), settings.flat()
        moved = [*FIXED_IN_FORMAT_1[name], *NEW_DEFAULTS.get(name, ())]
        kept += [key for key in moved if now[key] == usual[key]]
    if (earlier.task, settings.task) == ("demo", "streets"):
        kept += [
            "task",
            "steps",
            "model.rates",
            "data.source_size",
            "data.target_size",
            "data.crop",
        ]
    return settings.changed({key: before[key] for key in kept})


def fingerprints(inventory: Inventory, run: Workdir) -> dict[str, str]:
    """Those of format 1, which knew most files only by their names and sizes."""
    if run.format > 1:
        return {}

    def size_or_name(asset: Asset) -> object:
        if isinstance(asset, File):
            return os.path.getsize(asset.place)
        return os.path.basename(asset.place) if isinstance(asset, Record) else asset.place

    def files(examples: list[Example]) -> object:
        return [
            (e.name, size_or_name(e.image), e.annotation and size_or_name(e.annotation.file))
            for e in examples
        ]

    masks = dict.fromkeys(shot.annotation.file for shot in inventory.shots)
    return {
        "source files": digest(files(inventory.source)),
        "target files": digest(files(inventory.target)),
        "shots' masks": digest([zlib.crc32(mask.read()) for mask in masks]),
    }
