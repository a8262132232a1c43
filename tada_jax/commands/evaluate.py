"""`tada evaluate`."""

import contextlib
import dataclasses
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Unpack

from tada_jax import config as configs
from tada_jax.commands.scoring import Results, Scorer
from tada_jax.data import inventory
from tada_jax.data import task as tasks
from tada_jax.data.cache import Cache
from tada_jax.data.examples import Example
from tada_jax.data.labels import Translated
from tada_jax.errors import Problems, UserError, suggest
from tada_jax.inference.predictor import Options, Predictor
from tada_jax.report import tables
from tada_jax.taxonomy import UNLABELLED
from tada_jax.training import devices, settle, setup
from tada_jax.workdir import Workdir

KEYS = ("task", "data_root", "data.cache", "data.target_size", "data.score_size")


def evaluate(
    workdir: str | Path,
    split: str = "val",
    overrides: Mapping[str, object] | None = None,
    **options: Unpack[Options],
) -> Results:
    """Scores a run on a labelled split of the target, or on one such as `source.train`.

    Only the run's own measure replaces its results.json: `val`, with no options.
    """
    run, problems = Workdir(workdir), Problems()
    config = configs.override(run.config(), overrides or {})
    before, now = configs.flatten(run.config()), configs.flatten(config)
    changed = {key for key in now if now[key] != before[key]}
    if idle := changed - set(KEYS):
        raise UserError(f"evaluate cannot change {min(idle)}, only {', '.join(KEYS)}.")
    settle.validate(config, problems)
    problems.raise_any()
    if configs.AUTO in (now[key] for key in changed - {"data.cache"}):
        raise UserError("evaluate takes a size, as in 1024,512, and not auto.")
    task = run.task(config)
    examples = _examples(task, split.removeprefix("target."), setup.open_cache(config))

    devices.announce()
    predictor = Predictor.load(workdir, **options)
    predictor = dataclasses.replace(predictor, input_size=config.data.target_size)
    scorer = Scorer(config, task, examples, predictor.views)
    results = scorer.score(predictor, _in_source(task) if split.startswith("source.") else None)
    if split == "val" and not options and changed <= {"data_root", "data.cache"}:
        try:
            results = scorer.store(run, predictor, results)
        except OSError as error:
            print(f"The scores are not saved in {run.path}: {error.strerror}.", file=sys.stderr)
    print(tables.score_table(results, predictor.taxonomy))
    return results


def _examples(task: tasks.Task, split: str, cache: Cache) -> list[Example]:
    known = [*task.target.splits, *(f"source.{name}" for name in task.source.splits)]
    if split not in known and split != "val":
        raise UserError(f"the task has no split '{split}'. {suggest(split, known)}")
    if split.startswith("source."):
        decoder = Translated(task.source.classes.encoding, _in_source(task))
        examples = task.source.examples(split.removeprefix("source."), labelled=True)
        return [dataclasses.replace(example, decoder=decoder) for example in examples]
    examples, problems = task.target.examples(split, labelled=True), Problems()
    training = [(task.source, "train"), (task.target, "train"), (task.target, "labelled")]
    for domain, name in training if split in ("val", "test") else ():
        with contextlib.suppress(UserError):  # this machine need not have the training images
            others = domain.examples(name, False) if name in domain.splits else []
            contents = inventory.read([*examples, *others], cache, Problems())
            inventory.find_leaks(examples, others, contents, problems)
    problems.raise_any()
    return examples


def _in_source(task: tasks.Task) -> tuple[int, ...]:
    """What each source class is for sure. Only one with a single candidate says."""
    return tuple(own[0] if len(own) == 1 else UNLABELLED for own in task.taxonomy.candidates)
