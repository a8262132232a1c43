"""Generated street scenes and a tiny network from scratch: minutes on a CPU, and no download."""

from ml_collections import ConfigDict

from tada_jax import recipes


def get_config(variant: str = "") -> ConfigDict:
    config = recipes.short_run("demo", variant, "resnet_tiny")
    config.steps = 1500
    config.data.update(source_size=(128, 64), target_size=(128, 64), crop=64)
    config.model.rates = (1, 3)
    return config
