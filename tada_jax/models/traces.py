"""Keeps traced programs on disk.

JAX keeps compiled programs, but finds one only by tracing the Python again, which takes seconds.
Here a program is found by what it was traced from: this package's source, the libraries' versions,
JAX's settings and the arguments. That is all of it only if no one else's code has run, so nothing
is kept until the command line calls `keep`.
"""

import functools
import hashlib
import importlib.metadata
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from tada_jax import builtin, outputs
from tada_jax.data.cache import cache_home
from tada_jax.data.store import Store

LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy")
MOST_BYTES = 2 * 10**8

_store: Store | None = None


def keep() -> None:
    global _store
    _code()  # now, before anyone can edit the files that were imported
    _store = Store(cache_home() / "traced", ".trace", _read, _write, MOST_BYTES)


def remembered[Value](make: Callable[[], Value], *description: object) -> Value:
    """What `make` gives. The `repr` of the `description` must show all that it reads."""
    if not _store:
        return make()
    key = ascii((_code(), sorted(jax.config.values.items()), description))
    return _store.get(hashlib.sha256(key.encode()).hexdigest(), make)


def jit(
    function: Callable, *description: object, static: int = 0, **options: Any
) -> jax.stages.Wrapped:
    """`jax.jit`, with the first `static` arguments static.

    The `description` is what the function reads besides its arguments, as for `remembered`.
    """

    @functools.wraps(function)
    def traced(*arguments: Any) -> Any:
        fixed, name = arguments[:static], (function.__module__, function.__qualname__)
        bound = functools.partial(function, *fixed)
        return _call(bound, arguments[static:], name, description, fixed)

    return jax.jit(traced, static_argnums=range(static), **options)


def _call[Value](function: Callable[..., Value], arguments: tuple, *description: object) -> Value:
    # An accelerator's programs may hold calls that JAX will not serialise.
    if not _store or jax.default_backend() != "cpu" or jax.device_count() > 1:
        return function(*arguments)
    leaves, structure = jax.tree.flatten(arguments)
    types = [
        jax.ShapeDtypeStruct(own.shape, own.dtype, weak_type=own.weak_type)
        for own in map(jax.typeof, leaves)
    ]

    def trace() -> tuple[bytearray, Any]:
        structures = []

        def flat(*leaves: jax.Array) -> list[jax.Array]:
            results, of_results = jax.tree.flatten(function(*jax.tree.unflatten(structure, leaves)))
            structures.append(of_results)
            return results

        return jax.export.export(jax.jit(flat))(*types).serialize(), structures[0]

    program, of_results = remembered(trace, description, structure, types)
    return jax.tree.unflatten(of_results, jax.export.deserialize(program).call(*leaves))


@functools.cache
def _code() -> str:
    """A digest of the source and the libraries' versions, the same wherever they are installed."""
    digest = hashlib.sha256(repr(list(map(importlib.metadata.version, LIBRARIES))).encode())
    for folder in (Path(builtin.__file__).parent, builtin.ROOT / "configs"):
        for file in sorted(folder.rglob("*.py")):
            digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def _read(path: Path) -> Any:
    try:
        return pickle.loads(zlib.decompress(path.read_bytes()))  # which checks a checksum
    except zlib.error as error:
        raise ValueError(f"{path} is damaged") from error


def _write(path: Path, value: Any) -> None:
    with outputs.atomic(path) as file:
        file.write(zlib.compress(pickle.dumps(value), 1))
