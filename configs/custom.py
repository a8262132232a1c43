"""Your own task: pass `--config.task=FILE`. Sizes and schedule follow the data and the device."""

from ml_collections import ConfigDict

from tada_jax import recipes
from tada_jax.config import AUTO


def get_config(variant: str = "") -> ConfigDict:
    config = recipes.short_run("", variant, "dinov2_small")
    config.steps = AUTO
    config.data.update(source_size=AUTO, target_size=AUTO, crop=AUTO)
    return config
