"""What each word of a variant, such as `tada` or `tada_plus,dinov2_base`, does to a config."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict

from tada_jax import methods, models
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
    "tada_plus": {"flip": True, "zoom": 1.4, "aim_shots": True, "rare_classes": True},
    "oracle": {"flip": True, "zoom": 1.4, "rare_classes": True},
}


def split(variant: str, method: str, model: str) -> tuple[str, str]:
    """The method and the model that `variant` names, each defaulting to the one given."""
    for word in filter(None, variant.split(",")):
        if word in VARIANTS:
            method = word
        elif word in models.MODELS:
            model = word
        else:
            raise UserError(
                f"unknown variant '{word}'. {suggest(word, [*VARIANTS, *models.MODELS])}"
            )
    return method, model


def set_method(config: ConfigDict, variant: str) -> None:
    name, options = VARIANTS[variant]
    fields = dataclasses.fields(methods.METHODS[name])
    defaults = {f.name: f.default for f in fields if f.default is not dataclasses.MISSING}
    config.method = ConfigDict({"name": name} | defaults | options, type_safe=False)
    config.data.update(DATA.get(variant, {}))


def fine_tune(config: ConfigDict, model: str) -> None:
    """AdamW, at rates that suit `model` in a short run."""
    config.model.name = model
    config.optimizer.update(name="adamw", head_rate=2e-3, weight_decay=0.01, warmup=0.05, power=1.0)
    if not models.find(model).weights:  # from scratch
        config.optimizer.update(backbone_rate=5e-3, head_rate=5e-3)
    elif model.startswith("dinov2"):
        config.optimizer.backbone_rate, config.model.frozen_share = 3e-5, 0.75
    else:
        config.optimizer.backbone_rate = 3e-4
