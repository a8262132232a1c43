"""Generated street scenes and a tiny network from scratch: minutes on a CPU, and no download."""

from ml_collections import ConfigDict

from tada_jax import recipes
from tada_jax.config import base


def get_config(variant: str = "") -> ConfigDict:
    method, model = recipes.split(variant, "tada_plus", "resnet_tiny")
    config = base("demo")
    recipes.set_method(config, method)
    recipes.fine_tune(config, model)
    config.steps = 1000
    config.data.update(source_size=(128, 64), target_size=(128, 64), crop=48)
    config.model.rates = (1, 3)
    return config
