"""The ways to train, one a file, by name."""

import dataclasses
from typing import Any

from tada_jax.errors import UserError, suggest
from tada_jax.methods.base import Method
from tada_jax.methods.supervised import Oracle, Source
from tada_jax.methods.tada import Tada
from tada_jax.methods.tada_plus import TadaPlus
from tada_jax.taxonomy import Taxonomy

METHODS: dict[str, type[Method]] = {
    "source": Source,
    "oracle": Oracle,
    "tada": Tada,
    "tada_plus": TadaPlus,
}


def defaults(name: str) -> dict[str, Any]:
    """A method's options."""
    fields = dataclasses.fields(METHODS[name])
    return {f.name: f.default for f in fields if f.default is not dataclasses.MISSING}


def build(taxonomy: Taxonomy, has_shots: bool, name: str, **options: Any) -> Method:
    if name not in METHODS:
        raise UserError(f"unknown method '{name}'. {suggest(name, METHODS)}")
    if options.keys() - defaults(name).keys():
        raise UserError(f"choose the method as a variant, as in --config=NAME:{name}.")
    return METHODS[name](taxonomy, has_shots, **options)
