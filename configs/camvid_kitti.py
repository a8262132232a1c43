"""CamVid to KITTI: real images, all three kinds of mismatch, and small enough for a CPU."""

from ml_collections import ConfigDict

from tada_jax import recipes


def get_config(variant: str = "") -> ConfigDict:
    config = recipes.short_run("camvid_kitti", variant, "dinov2_small")
    if config.model.head == "pixels":
        return recipes.follow_the_data(config)
    if config.model.name.startswith("resnet"):
        config.steps = 1000
        config.data.update(source_size=(288, 216), target_size=(528, 160), crop=160)
    else:
        config.steps = 600
        config.data.update(source_size=(532, 406), target_size=(980, 294), crop=168)
    return config
