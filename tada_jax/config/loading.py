"""Config files and overrides. Users write a ConfigDict, which `settings.read` then reads once."""

import runpy
from collections.abc import Mapping
from pathlib import Path
from traceback import extract_tb

from flax.traverse_util import unflatten_dict
from ml_collections import ConfigDict

from tada_jax import builtin
from tada_jax.config.settings import fields_with, flatten, unknown_key
from tada_jax.errors import UserError


def defaults(method: str) -> ConfigDict:
    """Every key of a config for this method, at its default."""
    values = {key: field.default for key, field in fields_with(method).items()}
    return ConfigDict(unflatten_dict(values, sep="."), type_safe=False)


def load_config(name: str | Path, overrides: Mapping[str, object] | None = None) -> ConfigDict:
    """Runs `get_config` of the file or built-in config `name[:variant]`, then applies overrides."""
    file, variant = _split(name)
    if file.endswith((".yaml", ".yml")):
        raise UserError(f"{file} is a task file. Pass --config=custom --config.task={file}.")
    path = str(builtin.locate(file, "configs"))
    try:
        config = runpy.run_path(path)["get_config"](*([variant] if variant else []))
    except (UserError, OSError):
        raise
    except Exception as error:
        lines = [
            f", line {f.lineno}" for f in extract_tb(error.__traceback__) if f.filename == path
        ]
        raise UserError(
            f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}. A config file defines "
            "get_config(variant=''), which changes and returns tada_jax.load_config(NAME)."
        ) from error
    if not isinstance(config, ConfigDict) or "method" not in config:
        raise UserError(f"{path}: get_config must return a config from tada_jax.load_config(NAME).")
    try:
        override(config, flatten(config))
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    return override(config, overrides or {})


def is_builtin(name: str | Path) -> bool:
    return builtin.locate(_split(name)[0], "configs").parent == (builtin.ROOT / "configs").resolve()


def _split(name: str | Path) -> tuple[str, str]:
    """The file and the variant."""
    file, colon, variant = str(name).rpartition(":")
    if not colon or "/" in variant or "\\" in variant or variant.endswith(".py"):  # as in C:/x.py
        return str(name), ""
    return file, variant


def override(config: ConfigDict, overrides: Mapping[str, object]) -> ConfigDict:
    """Sets dotted keys. A value may be text, and is read as its setting's type."""
    fields = fields_with(config.method.name)
    for key, value in overrides.items():
        if key not in fields:
            raise unknown_key(key, fields)
        config.update_from_flattened_dict({key: fields[key].parse(key, value)})
    return config
