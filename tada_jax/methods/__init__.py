"""The ways to train, one a file, by name."""

import dataclasses
from typing import Any

from tada_jax.errors import UserError, suggest
from tada_jax.methods.adaptseg import AdaptSeg, AdaptSegTarget
from tada_jax.methods.advent import Advent
from tada_jax.methods.base import Plan
from tada_jax.methods.cutmix import CutMix
from tada_jax.methods.dst_cbc import DstCbc
from tada_jax.methods.dual_mixing import DualMixing
from tada_jax.methods.fda import Fda
from tada_jax.methods.iast import Iast
from tada_jax.methods.mme import Mme
from tada_jax.methods.supervised import Joint, Oracle, Source, Target
from tada_jax.methods.tada import Tada
from tada_jax.methods.tada_frozen import TadaFrozen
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


def defaults(name: str) -> dict[str, Any]:
    """A method's options."""
    fields = dataclasses.fields(METHODS[name])
    return {f.name: f.default for f in fields if f.default is not dataclasses.MISSING}


def build(taxonomy: Taxonomy, has_shots: bool, name: str, **options: Any) -> Plan:
    if name not in METHODS:
        raise UserError(f"unknown method '{name}'. {suggest(name, METHODS)}")
    if unknown := options.keys() - defaults(name).keys():
        raise UserError(
            f"{name} has no option '{min(unknown)}'. "
            f"A method is chosen as a variant, as in --config=NAME:{name}."
        )
    return METHODS[name](taxonomy, has_shots, **options)
