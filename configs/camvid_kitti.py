"""CamVid to KITTI: real images, all three kinds of mismatch, and small enough for a CPU."""

from ml_collections import ConfigDict

from tada_jax import recipes
from tada_jax.config import base


def get_config(variant: str = "") -> ConfigDict:
    method, model = recipes.split(variant, "tada_plus", "dinov2_small")
    config = base("camvid_kitti")
    recipes.set_method(config, method)
    recipes.fine_tune(config, model)
    if model.startswith("resnet"):
        config.steps = 1000
        config.data.update(source_size=(288, 216), target_size=(528, 160), crop=160)
    else:
        config.steps = 600
        config.data.update(source_size=(532, 406), target_size=(980, 294), crop=168)
    return config
