"""Synscapes to Cityscapes with overlapping classes: Table 4 of TADA."""

from ml_collections import ConfigDict

from tada_jax import recipes


def get_config(variant: str = "") -> ConfigDict:
    return recipes.paper("synscapes_overlapping", variant)
