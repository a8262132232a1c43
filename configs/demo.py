"""Generated street scenes and a tiny network from scratch: minutes on a CPU, and no download."""

from ml_collections import ConfigDict

from tada_jax import recipes


def get_config(variant: str = "") -> ConfigDict:
    config = recipes.short_run("streets", variant, "resnet_tiny")
    config.steps = 1000
    config.data.update(source_size=(192, 96), target_size=(192, 96), crop=96)
    config.model.rates = (1, 3)
    if not config.model.cosine:
        config.model.head = "pixels"
    return config
