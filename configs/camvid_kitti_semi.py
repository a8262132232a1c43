"""CamVid to KITTI with ten fully labelled target images in place of the shots."""

from ml_collections import ConfigDict

from tada_jax import load_config


def get_config(variant: str = "") -> ConfigDict:
    config = load_config(f"camvid_kitti:dual_mixing,{variant}")
    config.data.update(shots="0", labelled="10")
    return config
