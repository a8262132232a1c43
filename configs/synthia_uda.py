"""SYNTHIA to Cityscapes with a consistent taxonomy: Table 1 of TADA."""

from ml_collections import ConfigDict

from tada_jax import recipes


def get_config(variant: str = "") -> ConfigDict:
    return recipes.paper("synthia_uda", variant)
