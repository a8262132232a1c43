"""The ways to train, one a file, by name."""

import dataclasses
from typing import Any

from tada_jax.errors import UserError, suggest
from tada_jax.methods.adaptseg import AdaptSeg, AdaptSegTarget
from tada_jax.methods.advent import Advent
from tada_jax.methods.base import Phase, Plan
from tada_jax.methods.cutmix import CutMix
from tada_jax.methods.dst_cbc import DstCbc
from tada_jax.methods.dual_mixing import DualMixing
from tada_jax.methods.fda import Fda
from tada_jax.methods.iast import Iast
from tada_jax.methods.mme import Mme
from tada_jax.methods.supervised import Joint, Oracle, Source, Target
from tada_jax.methods.tada import Tada
from tada_jax.methods.tada_frozen import Quick, TadaFrozen
from tada_jax.methods.tada_plus import TadaPlus
from tada_jax.taxonomy import Taxonomy

METHODS: dict[str, type[Plan]] = {
    "source": Source,
    "target": Target,
    "joint": Joint,
    "oracle": Oracle,
    "tada": Tada,
    "tada_plus": TadaPlus,
    "tada_frozen": TadaFrozen,
    "quick": Quick,
    "dual_mixing": DualMixing,
    "adaptseg": AdaptSeg,
    "adaptseg_target": AdaptSegTarget,
    "advent": Advent,
    "fda": Fda,
    "iast": Iast,
    "cutmix": CutMix,
    "dst_cbc": DstCbc,
    "mme": Mme,
}
_BUILT_IN = frozenset(METHODS)


def register(name: str, method: type[Plan]) -> None:
    """Makes a method of your own a variant of every config, under `name`."""
    if name in _BUILT_IN or not name.isidentifier():
        raise UserError(f"a method needs one word as its name, and a new one, unlike '{name}'.")
    METHODS[name] = method


def find(name: str) -> type[Plan]:
    if name not in METHODS:
        raise UserError(f"unknown method '{name}'. {suggest(name, METHODS)}")
    return METHODS[name]


def options(name: str) -> list[dataclasses.Field]:
    """The fields that a config may set."""
    fields = dataclasses.fields(find(name))
    return [f for f in fields if f.default is not dataclasses.MISSING and f.type is not Phase]


def reads_features(name: str) -> bool:
    return getattr(METHODS.get(name), "reads_features", False)


def build_method(taxonomy: Taxonomy, has_shots: bool, name: str, **options: Any) -> Any:
    """The `Method` of that name, or its `Plan` if it has several stages."""
    return find(name)(taxonomy, has_shots, **options)
