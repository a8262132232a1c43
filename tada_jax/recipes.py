"""What each word of a variant, such as `tada` or `tada_plus,dinov2_base`, does to a config."""

from typing import Any

from ml_collections import ConfigDict

from tada_jax import methods, models
from tada_jax.bounds import AUTO
from tada_jax.config.loading import defaults
from tada_jax.errors import UserError, suggest

_DACS = {"bilateral": False, "randomise": False, "relabel_from": 1.0, "contrast_weight": 0.0}
_M = _DACS | {"bilateral": True}
_CT = {"contrast_weight": 0.01, "rectify": False}
_UCT = {"contrast_weight": 0.01}
_LR = {"randomise": True}

# A method and its options. methods/tada.py spells out LR, CT and UCT, and M is the paper's for BMS.
ABLATIONS: dict[str, tuple[str, dict[str, Any]]] = {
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
    "tada_all_shots": ("tada", {}),
    "adaptseg_lr": ("adaptseg", _LR),
    "advent_lr": ("advent", _LR),
    "fda_lr": ("fda", _LR),
    "iast_lr": ("iast", _LR),
    "dual_region": ("dual_mixing", {"sample": False, "rounds": 1}),
    "dual_sample": ("dual_mixing", {"region": False, "rounds": 1}),
    "dual_vanilla": ("dual_mixing", {"vanilla": True}),
}

TILE = 560  # 40 of DINOv2's patches, about the size that it was pretrained at
# What a variant, or else its method, needs in every config.
_VARIED = {"data.flip": True, "data.zoom": 1.4}
_TWO_LEVELS = ("target", "joint", "dual_mixing", "adaptseg", "adaptseg_target", "advent")
NEEDS: dict[str, dict[str, Any]] = {
    "tada_all_shots": {"data.shots": "all"},
    "tada_plus": _VARIED | {"data.aim_shots": True},
    "oracle": _VARIED | {"data.rare_classes": True},
    "mme": {"model.cosine": True},
    "iast": _VARIED,
    "dst_cbc": _VARIED,
    "cutmix": {"data.flip": True, "score_teacher": True},
}
NEEDS |= {name: {"model.auxiliary": True} for name in _TWO_LEVELS}
_ON_FEATURES = {"model.head": "pixels", "model.tile": TILE}
NEEDS["quick"] = _ON_FEATURES | {"checkpoint_every": 1000, "val_points": 4}

# The steps and the optimiser of a method's own paper, where they are not TADA's.
_CHEN = 120_000, {"stop_at": 120 / 250, "weight_decay": 1e-4}
_IAST = {"name": "adam", "backbone_rate": 1e-5, "head_rate": 1e-4}
_FRENCH = {"name": "adam", "backbone_rate": 3e-6, "head_rate": 3e-5, "weight_decay": 0, "power": 0}
SCHEDULES: dict[str, tuple[int, dict[str, Any]]] = {
    "adaptseg": (150_000, {"stop_at": 150 / 250}),
    "advent": (120_000, {"stop_at": 120 / 250}),
    "fda": (100_000, {"stop_at": 100 / 150}),
    "iast": (120_000, _IAST),
    "cutmix": (40_000, _FRENCH),
    "dst_cbc": (120_000, {"backbone_rate": 2e-3, "head_rate": 2e-3}),
}
SCHEDULES |= dict.fromkeys(("target", "joint", "dual_mixing", "adaptseg_target", "mme"), _CHEN)


def variants() -> dict[str, tuple[str, dict[str, Any]]]:
    """Each word that names a method, with that method's name and options."""
    return ABLATIONS | {name: (name, {}) for name in methods.METHODS}


def paper(task: str, variant: str, method: str = "tada") -> ConfigDict:
    """The published settings. A DINOv2, which no paper here uses, gets AdamW instead."""
    config = _named(task, variant, method, "resnet101")
    if methods.reads_features(config.method.name):
        _use_adamw(config)
    elif models.find(config.model.name).transformer:
        _use_adamw(config)
        config.steps, config.data.crop = 20_000, 504
    elif config.method.name in SCHEDULES:
        config.steps, rates = SCHEDULES[config.method.name]
        config.optimizer.update(rates)
    return config


def semi_supervised(task: str, variant: str, rounds: int) -> ConfigDict:
    """Chen et al.'s setting, with 100 labelled target images."""
    config = paper(task, variant, "dual_mixing")
    config.data.labelled = "100"
    if config.method.get("rounds", 1) > 1:
        config.method.rounds = rounds
    return config


def short_run(task: str, variant: str, model: str) -> ConfigDict:
    """Our best method for the network by default, and rates for a few thousand steps at most."""
    entry = models.find(_named(task, variant, "tada_plus", model).model.name)
    best = "tada_frozen" if entry.transformer and entry.weights else "tada_plus"
    config = _named(task, variant, best, model)
    _use_adamw(config)
    return config


def follow_the_data(config: ConfigDict) -> ConfigDict:
    """Sizes and steps are chosen when training starts, and the decoder sees the pixels."""
    config.steps, config.model.tile = AUTO, TILE
    config.data.update(source_size=AUTO, target_size=AUTO, crop=AUTO)
    if not config.model.cosine:
        config.model.head = "pixels"
    return config


def _named(task: str, variant: str, method: str, model: str) -> ConfigDict:
    """The base config with the `method` and `model` given, or those that `variant` names."""
    known = variants()
    for word in filter(None, variant.split(",")):
        if word in known:
            method = word
        elif word in models.MODELS:
            model = word
        else:
            raise UserError(f"unknown variant '{word}'. {suggest(word, [*known, *models.MODELS])}")
    name, options = known[method]
    config = defaults(name)
    config.task, config.model.name = task, model
    config.method.update(options)
    needs = _ON_FEATURES | _VARIED if methods.reads_features(name) else {}
    config.update_from_flattened_dict(NEEDS.get(method) or NEEDS.get(name, needs))
    return config


def _use_adamw(config: ConfigDict) -> None:
    config.optimizer.update(name="adamw", head_rate=2e-3, weight_decay=0.01, warmup=0.05, power=1.0)
    entry = models.find(config.model.name)
    if methods.reads_features(config.method.name):
        config.optimizer.update(head_rate=3e-3, teacher_decay=0.97)
        config.steps = config.data.crop = AUTO
    elif entry.weights:
        config.optimizer.backbone_rate = entry.backbone.fine_tuning_rate
        config.model.frozen_share = entry.backbone.usual_frozen_share
    else:
        config.optimizer.update(backbone_rate=5e-3, head_rate=5e-3)
