"""From a config to the plain objects that training and inference take."""

import dataclasses
from pathlib import Path

from ml_collections import ConfigDict

from tada_jax import models
from tada_jax.config import AUTO, cache_home
from tada_jax.data import inventory
from tada_jax.data import task as tasks
from tada_jax.data.cache import Cache
from tada_jax.data.examples import measure_range
from tada_jax.data.streams import Sampling
from tada_jax.errors import Problems
from tada_jax.models.segmenter import Segmenter
from tada_jax.training import devices


def open_cache(config: ConfigDict) -> Cache:
    place = config.data.cache
    if place in ("off", ""):
        return Cache(None)
    return Cache(cache_home() / "images" if place == AUTO else Path(place).expanduser())


def survey(config: ConfigDict, problems: Problems) -> tuple[tasks.Task, inventory.Inventory]:
    """The config's task and its files. The mistakes that are cheap to find go to `problems`."""
    task = tasks.parse(config.task, config.data_root, problems)
    plan = task.shots
    with problems.caught("data.shots"):
        if config.data.shots != "":
            plan = dataclasses.replace(
                plan, per_class=tasks.shot_count(str(config.data.shots)), listed=None
            )
    with problems.caught("data.labelled"):
        if config.data.labelled != "":
            plan = dataclasses.replace(plan, whole=tasks.shot_count(config.data.labelled))
    if config.data.shot_list:
        plan = dataclasses.replace(plan, listed=Path(config.data.shot_list).expanduser())
    task, cache = dataclasses.replace(task, shots=plan), open_cache(config)
    ranges = [config.data.source_range, config.data.target_range]
    task = task.with_ranges(*(() if own == AUTO else own for own in ranges))
    found = inventory.take(task, cache, config.seed, problems)
    if AUTO in ranges and not problems.found:
        sets = found.source, found.target
        with problems.caught():
            ranges = [
                measure_range(own) if given == AUTO else given for own, given in zip(sets, ranges)
            ]
            if (measured := task.with_ranges(*ranges)) != task:
                return measured, inventory.take(measured, cache, config.seed, problems)
    return task, found


def sampling(config: ConfigDict) -> Sampling:
    return Sampling(**{f.name: config.data[f.name] for f in dataclasses.fields(Sampling)})


def build_model(config: ConfigDict, classes: int) -> Segmenter:
    settings = config.model
    compute = devices.compute(settings.dtype, settings.remat)
    shape = {
        key: settings[key]
        for key in ("head", "rates", "frozen_share", "auxiliary", "cosine", "tile")
    }
    return models.build(settings.name, classes, compute, **shape)
