"""Your own task: pass `--config.task=FILE`. Sizes and schedule follow the data and the device."""

from ml_collections import ConfigDict

from tada_jax import recipes


def get_config(variant: str = "") -> ConfigDict:
    return recipes.follow_the_data(recipes.short_run("", variant, "dinov2_small"))
