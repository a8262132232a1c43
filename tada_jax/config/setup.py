"""From settings to the plain objects that training and inference take."""

import dataclasses
from pathlib import Path

from tada_jax import models
from tada_jax.bounds import AUTO
from tada_jax.config.settings import Settings
from tada_jax.data.cache import Cache, cache_home
from tada_jax.data.examples import measure_range
from tada_jax.errors import Problems
from tada_jax.models.compute import Compute
from tada_jax.models.segmenter import Segmenter
from tada_jax.sampling.streams import Sampling
from tada_jax.task import task_file
from tada_jax.task.inventory import Inventory, list_files
from tada_jax.task.task_file import Task


def open_cache(settings: Settings) -> Cache:
    place = settings.data.cache
    if place in ("off", ""):
        return Cache(None)
    return Cache(cache_home() / "images" if place == AUTO else Path(place).expanduser())


def load_task(settings: Settings, problems: Problems) -> tuple[Task, Inventory]:
    """The task and its files. The mistakes that are cheap to find go to `problems`."""
    data, cache = settings.data, open_cache(settings)
    task = task_file.parse(settings.task, settings.data_root, problems)
    shots = task.shots.overridden(data.shots, data.labelled, data.shot_list, problems)
    ranges = [data.source_range, data.target_range]
    task = dataclasses.replace(task, shots=shots).with_ranges(
        *(() if own == AUTO else own for own in ranges)
    )
    found = list_files(task, cache, settings.seed, problems)
    if AUTO in ranges and not problems.found:
        sets = found.source, found.target
        with problems.caught():
            ranges = [
                measure_range(own) if given == AUTO else given for own, given in zip(sets, ranges)
            ]
            if (measured := task.with_ranges(*ranges)) != task:
                return measured, list_files(measured, cache, settings.seed, problems)
    return task, found


def sampling(settings: Settings) -> Sampling:
    names = [field.name for field in dataclasses.fields(Sampling)]
    return Sampling(**{name: getattr(settings.data, name) for name in names})


def build_model(settings: Settings, classes: int) -> Segmenter:
    model = settings.model
    return models.build_network(
        model.name,
        classes,
        Compute.here(model.dtype, model.remat),
        head=model.head,
        rates=model.rates,
        frozen_share=model.frozen_share,
        auxiliary=model.auxiliary,
        cosine=model.cosine,
        tile=model.tile,
    )
