"""What each word of a variant, such as `tada` or `tada_plus,dinov2_base`, does to a config."""

from typing import Any

from ml_collections import ConfigDict

from tada_jax import methods, models
from tada_jax.config import base
from tada_jax.errors import UserError, suggest

_DACS = {"bilateral": False, "randomise": False, "relabel_from": 1.0, "contrast_weight": 0.0}
_M = _DACS | {"bilateral": True}
_CT = {"contrast_weight": 0.01, "rectify": False}
_UCT = {"contrast_weight": 0.01}
_LR = {"randomise": True}

# A method and its options. M is the paper's name for BMS.
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "source": ("source", {}),
    "source_lr": ("source", _LR),
    "dacs": ("tada", _DACS),
    "dacs_lr": ("tada", _DACS | _LR),
    "dacs_ct": ("tada", _DACS | _CT),
    "dacs_uct": ("tada", _DACS | _UCT),
    "m": ("tada", _M),
    "m_ct": ("tada", _M | _CT),
    "m_uct": ("tada", _M | _UCT),
    "m_lr": ("tada", _M | _LR),
    "m_lr_ct": ("tada", _M | _LR | _CT),
    "m_lr_uct": ("tada", _M | _LR | _UCT),
    "tada": ("tada", {}),
    "tada_all_shots": ("tada", {}),
    "tada_plus": ("tada_plus", {}),
    "oracle": ("oracle", {}),
}
DATA: dict[str, dict[str, Any]] = {
    "tada_all_shots": {"shots": "all"},
    "tada_plus": {"flip": True, "zoom": 1.4, "aim_shots": True},
    "oracle": {"flip": True, "zoom": 1.4, "rare_classes": True},
}


def paper(task: str, variant: str) -> ConfigDict:
    """The TADA paper's settings. A DINOv2, which the paper does not use, gets AdamW instead."""
    config = _named(task, variant, "tada", "resnet101")
    if config.model.name.startswith("dinov2"):
        _use_adamw(config)
        config.steps, config.data.crop = 20_000, 504
    return config


def short_run(task: str, variant: str, model: str) -> ConfigDict:
    """Our best method by default, and rates for a run of a few thousand steps at most."""
    config = _named(task, variant, "tada_plus", model)
    _use_adamw(config)
    return config


def _named(task: str, variant: str, method: str, model: str) -> ConfigDict:
    """The base config with the `method` and `model` given, or those that `variant` names."""
    for word in filter(None, variant.split(",")):
        if word in VARIANTS:
            method = word
        elif word in models.MODELS:
            model = word
        else:
            raise UserError(
                f"unknown variant '{word}'. {suggest(word, [*VARIANTS, *models.MODELS])}"
            )
    name, options = VARIANTS[method]
    config = base(task)
    config.method = ConfigDict({"name": name} | methods.defaults(name) | options, type_safe=False)
    config.model.name = model
    config.data.update(DATA.get(method, {}))
    return config


def _use_adamw(config: ConfigDict) -> None:
    config.optimizer.update(name="adamw", head_rate=2e-3, weight_decay=0.01, warmup=0.05, power=1.0)
    if not models.find(config.model.name).weights:  # from scratch
        config.optimizer.update(backbone_rate=5e-3, head_rate=5e-3)
    elif config.model.name.startswith("dinov2"):
        config.optimizer.backbone_rate, config.model.frozen_share = 3e-5, 0.75
    else:
        config.optimizer.backbone_rate = 3e-4
