"""Lets the command that began a run in an earlier release go on with it."""

import os
import zlib

from ml_collections import ConfigDict

from tada_jax.data.assets import Asset, File
from tada_jax.data.examples import Example
from tada_jax.data.inventory import Inventory, digest
from tada_jax.data.tfds import Record
from tada_jax.workdir import Workdir


def as_begun(config: ConfigDict, run: Workdir) -> ConfigDict:
    """`config`, with the defaults that have changed since `run` began put back."""
    if not run.has("config.json") or run.format > 1 or not (earlier := run.earlier_config()):
        return config
    config = ConfigDict(config.to_dict(), type_safe=False)
    config.model.update(head="plain", tile=0)
    config.data.update(
        {key: earlier.data[key] for key in ("source_range", "target_range", "cells")}
    )
    if (earlier.method.name, config.method.name) == ("tada_plus", "tada_frozen"):
        print("The run began with tada_plus, and goes on with it")
        config.method, config.optimizer = earlier.method, earlier.optimizer
        config.model.frozen_share = earlier.model.frozen_share
        config.data.aim_shots = earlier.data.aim_shots
    if (earlier.task, config.task) == ("demo", "streets"):
        config.task, config.model.rates = earlier.task, earlier.model.rates
        config.data.update(
            {key: earlier.data[key] for key in ("source_size", "target_size", "crop")}
        )
    return config


def fingerprints(inventory: Inventory, run: Workdir) -> dict[str, str]:
    """Those of format 1, which knew most files only by their names and sizes."""
    if run.format > 1:
        return {}

    def likeness(asset: Asset) -> object:
        if isinstance(asset, File):
            return os.path.getsize(asset.place)
        return os.path.basename(asset.place) if isinstance(asset, Record) else asset.place

    def files(examples: list[Example]) -> object:
        return [(e.name, likeness(e.image), e.mask and likeness(e.mask)) for e in examples]

    masks = dict.fromkeys(shot.example.mask for shot in inventory.shots)
    return {
        "source files": digest(files(inventory.source)),
        "target files": digest(files(inventory.target)),
        "shots' masks": digest([zlib.crc32(mask.read()) for mask in masks if mask]),
    }
