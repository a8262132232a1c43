"""GTA5 to Cityscapes with a consistent taxonomy: Table S2 of TADA."""

from ml_collections import ConfigDict

from tada_jax import recipes


def get_config(variant: str = "") -> ConfigDict:
    return recipes.paper("gta5_uda", variant)
