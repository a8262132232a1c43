"""`tada evaluate`."""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Unpack

from tada_jax.bounds import AUTO
from tada_jax.commands.scoring import Results, Scorer
from tada_jax.config import setup
from tada_jax.config.fields import Mark
from tada_jax.config.settings import marked
from tada_jax.console import RESULT, log
from tada_jax.data.cache import Cache
from tada_jax.data.examples import Example
from tada_jax.errors import Problems, UserError, suggest
from tada_jax.inference.predictor import Options, Predictor
from tada_jax.inference.views import Views
from tada_jax.report import tables
from tada_jax.run import devices
from tada_jax.run.workdir import Workdir
from tada_jax.task import inventory, slips, task_file
from tada_jax.taxonomy import UNLABELLED


def evaluate(
    workdir: str | Path,
    split: str = "val",
    overrides: Mapping[str, object] | None = None,
    **options: Unpack[Options],
) -> Results:
    """Scores a run on a labelled split of the target, or on one such as `source.train`.

    Only the run's own measure replaces its results.json: `val`, with no options.
    """
    run, allowed = Workdir(workdir), marked(Mark.FOR_EVALUATE)
    stored = run.settings()
    settings = stored.changed(overrides or {})
    before, now = stored.flat(), settings.flat()
    changed = {key for key in now if now[key] != before[key]}
    if idle := changed - set(allowed):
        raise UserError(f"evaluate cannot change {min(idle)}, only {', '.join(allowed)}.")
    if settings.data.target_size == AUTO:
        raise UserError("evaluate takes a size, as in 1024,512, and not auto.")
    task = run.task(settings)
    examples = _examples(task, split.removeprefix("target."), setup.open_cache(settings))

    predictor = Predictor.load(workdir, **options)
    devices.announce()
    predictor = dataclasses.replace(predictor, input_size=settings.data.target_size)
    if predictor.views == Views():
        predictor = predictor.keeping_features(settings)
    scorer = Scorer(settings, task, examples, predictor.views)
    results = scorer.score(predictor, _in_source(task) if split.startswith("source.") else None)
    if split == "val" and not options and changed <= {"data_root", "data.cache"}:
        try:
            results = scorer.store(run, predictor, results)
        except OSError as error:
            log.warning(f"the scores are not saved in {run.path}: {error.strerror}.")
    log.log(RESULT, tables.score_table(results, predictor.taxonomy))
    return results


def _examples(task: task_file.Task, split: str, cache: Cache) -> list[Example]:
    known = [*task.target.splits, *(f"source.{name}" for name in task.source.splits)]
    if split not in known and split != "val":
        raise UserError(f"the task has no split '{split}'. {suggest(split, known)}")
    if split.startswith("source."):
        examples = task.source.examples(split.removeprefix("source."), labelled=True)
        return [example.translated(_in_source(task)) for example in examples]
    examples, problems = task.target.examples(split, labelled=True), Problems()
    training = [(task.source, "train"), (task.target, "train"), (task.target, "labelled")]
    for domain, name in training if split in ("val", "test") else ():
        with contextlib.suppress(UserError):  # this machine need not have the training images
            others = domain.examples(name, False) if name in domain.splits else []
            contents = inventory.read_contents([*examples, *others], cache, Problems())
            slips.find_leaks(examples, others, contents, problems)
    problems.raise_any()
    return examples


def _in_source(task: task_file.Task) -> tuple[int, ...]:
    """What each source class is for sure. Only one with a single candidate says."""
    return tuple(own[0] if len(own) == 1 else UNLABELLED for own in task.taxonomy.candidates)
