"""The settings of a run. docs/configuration.md explains each."""

import os
import runpy
from collections.abc import Mapping
from pathlib import Path
from traceback import extract_tb
from typing import Any

from ml_collections import ConfigDict

from tada_jax import shipped
from tada_jax.errors import UserError, suggest

AUTO = "auto"  # a value that is chosen from the data and the device when training starts


def base(task: str) -> ConfigDict:
    """Every key, at the TADA paper's value. `recipes` adds the method."""
    return ConfigDict(
        {
            "task": task,
            "data_root": "",
            "steps": 250_000,
            "seed": 0,
            "batch": AUTO,
            "data": {
                "source_size": (1280, 720),
                "target_size": (1024, 512),
                "source_range": AUTO,
                "target_range": AUTO,
                "crop": 512,
                "score_size": (),
                "shots": "",
                "shot_list": "",
                "labelled": "",
                "flip": False,
                "zoom": 1.0,
                "aim_shots": False,
                "rare_classes": False,
                "cells": AUTO,
                "cache": AUTO,
            },
            "model": {
                "name": "resnet101",
                "weights": AUTO,
                "head": "plain",
                "tile": 0,
                "rates": (6, 12, 18, 24),
                "auxiliary": False,
                "cosine": False,
                "frozen_share": 0.0,
                "dtype": AUTO,
                "remat": False,
            },
            "optimizer": {
                "name": "sgd",
                "backbone_rate": 2.5e-4,
                "head_rate": 2.5e-3,
                "weight_decay": 5e-4,
                "warmup": 0.0,
                "power": 0.9,
                "stop_at": 1.0,
                "teacher_decay": 0.99,
            },
            "log_every": 100,
            "checkpoint_every": AUTO,
            "keep_checkpoints": AUTO,
            "profile": (),
        },
        type_safe=False,
    )


def load_config(name: str | Path, overrides: Mapping[str, object] | None = None) -> ConfigDict:
    """Runs `get_config` of the file or shipped config `name[:variant]`, then applies overrides."""
    file, colon, variant = str(name).rpartition(":")
    if not colon or "/" in variant or "\\" in variant or variant.endswith(".py"):  # as in C:/x.py
        file, variant = str(name), ""
    if file.endswith((".yaml", ".yml")):
        raise UserError(f"{file} is a task file. Pass --config=custom --config.task={file}.")
    path = str(shipped.locate(file, "configs"))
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
    known = flatten(base(""))
    for key, value in flatten(config).items():
        if key in known:
            config.update_from_flattened_dict({key: _parse(key, str(value), known[key])})
        elif not key.startswith("method."):
            raise UserError(f"{path}: unknown config key '{key}'. {suggest(key, known)}")
    return override(config, overrides or {})


def override(config: ConfigDict, overrides: Mapping[str, object]) -> ConfigDict:
    """Sets dotted keys. A value is read from its text, as the type of the one it replaces."""
    for key, value in overrides.items():
        current = flatten(config)
        if key not in current:
            raise UserError(f"unknown config key '{key}'. {suggest(key, current)}")
        config.update_from_flattened_dict({key: _parse(key, str(value), current[key])})
    return config


# What a key that is AUTO takes instead, where that is not text.
_AUTO_TYPES: dict[str, Any] = {"steps": 0, "batch": 0, "checkpoint_every": 0, "data.crop": 0}
_AUTO_TYPES |= {"keep_checkpoints": 0, "data.source_size": (), "data.target_size": ()}
_AUTO_TYPES |= {"data.cells": 0, "data.source_range": (0.0,), "data.target_range": (0.0,)}


def _parse(key: str, text: str, current: Any) -> Any:
    like = _AUTO_TYPES.get(key, current)
    if isinstance(like, str) or (key in _AUTO_TYPES and text == AUTO):
        return text
    try:
        if isinstance(like, bool):
            return {"true": True, "false": False}[text.lower()]
        if isinstance(like, tuple | list):
            parts = text.lower().strip("()[] ").replace("x", ",").split(",")
            kind = type(like[0]) if like else int
            return tuple(kind(part) for part in parts if part.strip())
        if float(text) == type(like)(float(text)):
            return type(like)(float(text))
    except (KeyError, ValueError, OverflowError):
        pass
    expected = {bool: "true or false", int: "a whole number", float: "a number"}
    raise UserError(
        f"{key} takes {expected.get(type(like), 'numbers, as in 1024,512')}, not '{text}'."
    )


def flatten(config: ConfigDict) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, ConfigDict):
            flat |= {f"{key}.{inner}": item for inner, item in flatten(value).items()}
        else:
            flat[key] = value
    return flat


def from_json(fields: dict[str, Any]) -> ConfigDict:
    """The config that was saved as these fields. A key that is newer than they has its default."""

    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            return ConfigDict({key: restored(item) for key, item in value.items()}, type_safe=False)
        return tuple(value) if isinstance(value, list) else value  # JSON has no tuples

    config = base("")
    config.update(restored(fields))
    return config


def cache_home() -> Path:
    """Where decoded images and compiled programs are kept by default."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tada-jax")
