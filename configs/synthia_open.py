"""SYNTHIA to Cityscapes with an open taxonomy: Table 2 of TADA."""

from ml_collections import ConfigDict

from tada_jax import recipes


def get_config(variant: str = "") -> ConfigDict:
    return recipes.paper("synthia_open", variant)
