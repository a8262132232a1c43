"""The networks, by name."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from tada_jax.errors import UserError, suggest
from tada_jax.models.base import Compute, Segmenter
from tada_jax.models.deeplab import DeepLab
from tada_jax.models.dinov2 import Dinov2


class Entry(NamedTuple):
    build: Callable[..., Segmenter]
    weights: str  # the default Hugging Face repository; empty for a random start


def _entry(family: type[Segmenter], weights: str, **shape: Any) -> Entry:
    return Entry(functools.partial(family, **shape), weights)


MODELS = {
    "resnet18": _entry(DeepLab, "timm/resnet18.a1_in1k", blocks=(2, 2, 2, 2), bottleneck=False),
    "resnet50": _entry(DeepLab, "timm/resnet50.a1_in1k", blocks=(3, 4, 6, 3), bottleneck=True),
    "resnet101": _entry(DeepLab, "timm/resnet101.tv_in1k", blocks=(3, 4, 23, 3), bottleneck=True),
    "resnet_tiny": _entry(
        DeepLab, "", blocks=(1, 1, 1), bottleneck=False, widths=(16, 32, 32), pool=False
    ),
    "dinov2_small": _entry(Dinov2, "facebook/dinov2-small", width=384, blocks=12),
    "dinov2_base": _entry(Dinov2, "facebook/dinov2-base", width=768, blocks=12),
    "dinov2_large": _entry(Dinov2, "facebook/dinov2-large", width=1024, blocks=24),
    "dinov2_tiny": _entry(Dinov2, "", width=64, blocks=2),
}


def find(name: str) -> Entry:
    if name not in MODELS:
        raise UserError(f"unknown model '{name}'. {suggest(name, MODELS)}")
    return MODELS[name]


def build(
    name: str,
    classes: int,
    compute: Compute,
    rates: tuple[int, ...] = (6, 12, 18, 24),
    frozen_share: float = 0.0,
    auxiliary: bool = False,
    cosine: bool = False,
) -> Segmenter:
    """`rates` and `auxiliary` are a DeepLab's, and `frozen_share` is a DINOv2's."""
    model = find(name).build(classes, compute, cosine=cosine)
    if isinstance(model, Dinov2):
        return model.clone(frozen_blocks=round(frozen_share * model.blocks))
    return model.clone(rates=tuple(rates), auxiliary=auxiliary)
