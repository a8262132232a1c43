"""GTA5 to Cityscapes, coarse to fine: Table 3 of TADA."""

from ml_collections import ConfigDict

from tada_jax import recipes


def get_config(variant: str = "") -> ConfigDict:
    return recipes.paper("gta5_coarse_to_fine", variant)
