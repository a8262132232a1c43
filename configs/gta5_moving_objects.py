"""GTA5 to Cityscapes, with one class split in eight: Table S1 of TADA."""

from ml_collections import ConfigDict

from tada_jax import recipes


def get_config(variant: str = "") -> ConfigDict:
    return recipes.paper("gta5_moving_objects", variant)
