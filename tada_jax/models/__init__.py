"""The networks, by name."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from tada_jax.bounds import OneOf
from tada_jax.errors import UserError, suggest
from tada_jax.models.backbones.dinov2 import Dinov2
from tada_jax.models.backbones.resnet import ResNet
from tada_jax.models.base import Backbone, Head
from tada_jax.models.compute import Compute
from tada_jax.models.heads.aspp import Aspp
from tada_jax.models.heads.patches import PatchDecoder
from tada_jax.models.heads.pixels import PixelDecoder
from tada_jax.models.segmenter import Segmenter

HEADS = ("plain", "pixels")


class Entry(NamedTuple):
    build: Callable[[Compute], Backbone]
    weights: str  # the default Hugging Face repository; empty for a random start
    transformer: bool = False

    @property
    def backbone(self) -> Backbone:
        return self.build(Compute())

    @property
    def stride(self) -> int:
        return self.backbone.stride


def _resnet(weights: str, blocks: tuple[int, ...], bottleneck: bool, **shape: Any) -> Entry:
    return Entry(functools.partial(ResNet, blocks=blocks, bottleneck=bottleneck, **shape), weights)


def _dinov2(weights: str, width: int, blocks: int) -> Entry:
    return Entry(functools.partial(Dinov2, width=width, blocks=blocks), weights, transformer=True)


MODELS = {
    "resnet18": _resnet("timm/resnet18.a1_in1k", (2, 2, 2, 2), False),
    "resnet50": _resnet("timm/resnet50.a1_in1k", (3, 4, 6, 3), True),
    "resnet101": _resnet("timm/resnet101.tv_in1k", (3, 4, 23, 3), True),
    "resnet_tiny": _resnet("", (1, 1, 1), False, widths=(16, 32, 32), pool=False),
    "dinov2_small": _dinov2("facebook/dinov2-small", 384, 12),
    "dinov2_base": _dinov2("facebook/dinov2-base", 768, 12),
    "dinov2_large": _dinov2("facebook/dinov2-large", 1024, 24),
    "dinov2_tiny": _dinov2("", 64, 2),
}


def find(name: str) -> Entry:
    if name not in MODELS:
        raise UserError(f"unknown model '{name}'. {suggest(name, MODELS)}")
    return MODELS[name]


def build_network(
    name: str,
    classes: int,
    compute: Compute | None = None,
    head: str = "plain",
    rates: tuple[int, ...] = (6, 12, 18, 24),
    frozen_share: float = 0.0,
    auxiliary: bool = False,
    cosine: bool = False,
    tile: int = 0,
) -> Segmenter:
    """A Flax module with no weights yet. The keywords are the `model.*` settings of those names.

    `rates` and `auxiliary` are a ResNet's, and `frozen_share` is a transformer's.
    """
    OneOf(HEADS).check("head", head)
    entry, second, compute = find(name), None, compute or Compute.here()
    backbone = entry.build(compute)
    main: Head
    if entry.transformer:
        backbone = backbone.clone(frozen_share=frozen_share)
        main = PatchDecoder(classes, compute, cosine)
    else:
        main = Aspp(classes, compute, tuple(rates), cosine)
        second = Aspp(classes, compute, tuple(rates)) if auxiliary else None
    if head == "pixels":
        if cosine:
            raise UserError("model.cosine needs --config.model.head=plain.")
        main = PixelDecoder(classes, compute)
    return Segmenter(backbone, main, second, tile=tile)
