"""GTA5 to Cityscapes with some labelled target images, as in dual-level domain mixing."""

from ml_collections import ConfigDict

from tada_jax import recipes


def get_config(variant: str = "") -> ConfigDict:
    return recipes.semi_supervised("gta5_uda", variant, rounds=4)
